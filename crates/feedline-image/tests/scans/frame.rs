//! Draws a picture's coefficients, and writes them as a JPEG with any sequence of scans.

use feedline_order::Rng;

use crate::entropy::Coder;
use crate::script::Scan;

pub struct Frame {
    size: [usize; 2],
    /// Each component's blocks across and down in an MCU (minimum coded unit).
    sampling: Vec<[usize; 2]>,
    /// Each component's blocks, row by row, with whole MCUs at the edges.
    blocks: Vec<Vec<[i16; 64]>>,
    quantisers: Vec<Vec<u8>>,
}

fn segment(file: &mut Vec<u8>, marker: u8, parts: &[&[u8]]) {
    let content = parts.concat();
    file.extend([&[0xff, marker], &(content.len() as u16 + 2).to_be_bytes(), &content[..]].concat());
}

impl Frame {
    /// A grey or colour picture whose blocks range from empty to full.
    pub fn random(size: [usize; 2], rng: &mut Rng) -> Self {
        let luma = [1 + rng.below(2) as usize, 1 + rng.below(2) as usize];
        let sampling = if rng.below(5) == 0 { vec![[1, 1]] } else { vec![luma, [1, 1], [1, 1]] };
        Self::new(size, sampling, rng, |rng| {
            let density = [0.0, 0.0, 0.03, 0.2, 0.6, 1.0][rng.below(6) as usize];
            let least = [0.0, 0.0, 8.0][rng.below(3) as usize];
            std::array::from_fn(|at| {
                let magnitude = (least + rng.between(0.0, if at == 0 { 6.0 } else { 3.0 }).exp()) as i16;
                let is_present = at == 0 || rng.between(0.0, 1.0) < density;
                i16::from(is_present) * magnitude * [-1, 1][rng.below(2) as usize]
            })
        })
    }

    /// A picture with coefficients of every size that the standard allows, so that some symbols take 26 bits.
    pub fn extreme(size: [usize; 2], rng: &mut Rng) -> Self {
        Self::new(size, vec![[1, 1]; 3], rng, |rng| {
            let mut value =
                || (rng.below(2047) as i16 - 1023) / (1 << rng.below(11)) * i16::from(rng.below(3) == 0);
            std::array::from_fn(|_| value())
        })
    }

    /// A picture whose blocks are all alike. A reading that starts at a wrong place may never fall into step.
    pub fn uniform(size: [usize; 2], rng: &mut Rng) -> Self {
        let block = std::array::from_fn(|at| if at < 20 { rng.below(7) as i16 - 3 } else { 0 });
        Self::new(size, vec![[2, 1], [1, 1], [1, 1]], rng, |_| block)
    }

    /// A grey picture of flat blocks, but for the last.
    pub fn sparse(size: [usize; 2], rng: &mut Rng) -> Self {
        let flat = |rng: &mut Rng| std::array::from_fn(|at| if at == 0 { rng.below(99) as i16 } else { 0 });
        let mut frame = Self::new(size, vec![[1, 1]], rng, flat);
        *frame.blocks[0].last_mut().unwrap() = std::array::from_fn(|at| at as i16 % 23 - 11);
        frame
    }

    fn new(
        size: [usize; 2],
        sampling: Vec<[usize; 2]>,
        rng: &mut Rng,
        block: impl Fn(&mut Rng) -> [i16; 64],
    ) -> Self {
        let mut frame = Self { size, sampling, blocks: Vec::new(), quantisers: Vec::new() };
        let [across, down] = frame.units();
        for &[h, v] in &frame.sampling {
            frame.blocks.push((0..across * h * down * v).map(|_| block(rng)).collect());
            frame.quantisers.push((0..64).map(|_| 1 + rng.below(3) as u8).collect());
        }
        frame
    }

    pub fn components(&self) -> usize {
        self.sampling.len()
    }

    fn units(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.size[axis].div_ceil(8 * self.sampling[0][axis]))
    }

    pub fn baseline(&self, rng: &mut Rng) -> Vec<u8> {
        self.baseline_with_restarts(0, rng)
    }

    pub fn baseline_with_restarts(&self, restart_interval: usize, rng: &mut Rng) -> Vec<u8> {
        let scan =
            Scan { components: (0..self.components()).collect(), restart_interval, ..Scan::first(0, 63, 0) };
        self.write(0xc0, &[scan], rng)
    }

    pub fn progressive(&self, script: &[Scan], rng: &mut Rng) -> Vec<u8> {
        self.write(0xc2, script, rng)
    }

    fn write(&self, marker: u8, script: &[Scan], rng: &mut Rng) -> Vec<u8> {
        let mut file = vec![0xff, 0xd8];
        let [width, height] = self.size.map(|side| (side as u16).to_be_bytes());
        let components: Vec<_> =
            (0..).zip(&self.sampling).flat_map(|(at, [h, v])| [at + 1, (h << 4 | v) as u8, at]).collect();
        segment(&mut file, marker, &[&[8], &height, &width, &[self.components() as u8], &components]);
        for scan in script {
            // A quantisation table counts only at its component's first scan, so at other times it is wrong.
            for (at, quantiser) in self.quantisers.iter().enumerate() {
                let counts = scan.first == 0 && !scan.is_refinement && scan.components.contains(&at);
                segment(&mut file, 0xdb, &[&[at as u8], if counts { quantiser } else { &[99; 64] }]);
            }
            self.write_scan(&mut file, scan, rng);
        }
        file.extend([0xff, 0xd9]);
        file
    }

    fn write_scan(&self, file: &mut Vec<u8>, scan: &Scan, rng: &mut Rng) {
        let is_interleaved = scan.components.len() > 1;
        let [across, down] = [0, 1].map(|axis| {
            let blocks = if is_interleaved { 1 } else { self.sampling[scan.components[0]][axis] };
            (self.size[axis] * blocks).div_ceil(8 * self.sampling[0][axis])
        });
        let mut coder = Coder::default();
        for unit in 0..across * down {
            if scan.restart_interval > 0 && unit > 0 && unit % scan.restart_interval == 0 {
                coder.restart();
            }
            for &component in &scan.components {
                let [h, v] = if is_interleaved { self.sampling[component] } else { [1, 1] };
                let stride = self.units()[0] * self.sampling[component][0];
                for part in 0..h * v {
                    let (x, y) = (unit % across * h + part % h, unit / across * v + part / h);
                    coder.block(scan, component, &self.blocks[component][y * stride + x]);
                }
            }
        }
        let (data, tables) = coder.finish(rng);
        let number = rng.below(2) as u8;
        for (class, table) in (0..).zip(tables).filter(|(_, table)| table.len() > 16) {
            segment(file, 0xc4, &[&[class << 4 | number], &table]);
        }
        segment(file, 0xdd, &[&(scan.restart_interval as u16).to_be_bytes()]);
        let selectors: Vec<_> =
            scan.components.iter().flat_map(|&at| [at as u8 + 1, number * 0x11]).collect();
        let shifts = if scan.is_refinement { (scan.shift + 1) << 4 | scan.shift } else { scan.shift };
        segment(
            file,
            0xda,
            &[&[scan.components.len() as u8], &selectors, &[scan.first as u8, scan.last as u8, shifts]],
        );
        file.extend(data);
    }
}

//! Small, valid inputs for each fuzz target.

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use tar::{Builder, EntryType, Header};

fn to_bytes(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

pub fn tars() -> Vec<Vec<u8>> {
    let tar = |mut header: Header, extended: bool| {
        let mut builder = Builder::new(Vec::new());
        header.set_size(2);
        builder.append_data(&mut header, "a/0.cls", &b"3\n"[..]).unwrap();
        if extended {
            builder.append_pax_extensions([("path", &b"a/2.txt"[..]), ("size", b"2")]).unwrap();
            builder.append_data(&mut header, "short.txt", &b"hi"[..]).unwrap();
            builder.append_data(&mut header, "n".repeat(110) + ".txt", &b"hi"[..]).unwrap();
        }
        builder.append_data(&mut header, "a/0.txt", &b"hi"[..]).unwrap();
        header.set_size(0);
        header.set_entry_type(EntryType::Link);
        builder.append_link(&mut header, "a/1.txt", "a/0.txt").unwrap();
        builder.into_inner().unwrap()
    };
    vec![tar(Header::new_ustar(), false), tar(Header::new_gnu(), true)]
}

pub fn indexes() -> Vec<Vec<u8>> {
    tars().iter().map(|tar| feedline_formats::probes::index_bytes(tar)).collect()
}

pub fn lists() -> Vec<Vec<u8>> {
    let mut lists = to_bytes(&[
        "images/a.jpg 1\r\nimages/b c.jpg 2\r\n",
        "# note\n猫 images/a.jpg\n",
        "Title\n\npath,label,caption\n\"images/a,b.jpg\",cat,\"two\nlines\"\n",
        "path\ttext\nimages/a.wav\t\"Stop,\" he said.\nimages/b.wav\t\n",
        "text|path\n\"a \"\"b\"\"\nc\" |images/a.jpg\n",
        "sep=;\n;file;class\n0;images\\a.png;1.0\n",
        "images/a.wav\t0 1 0\nimages/b.wav\t1 1 0\n",
        "文件名，类别\nimages/图.jpg，猫\n",
        "{\"path\": \"images/a.jpg\", \"label\": 3, \"box\": [1, 2]}\n",
    ]);
    lists.push("\u{feff}images/图.jpg,猫".encode_utf16().flat_map(u16::to_le_bytes).collect());
    lists.push(b"images/\xcd\xbc.jpg \xc3\xa8".to_vec());
    lists
}

pub fn tables() -> Vec<Vec<u8>> {
    to_bytes(&[
        "Title,,\r\n\r\nid,text,score\r\n1,\"two\nlines, \"\"quoted\"\"\",0.5\r\nid,text,score\r\n2,猫,\r\n",
        "\u{feff}id;score\n1;1.234,5\n;\n2;0,5",
        "id\ttext\n1\thello\n2\t\"a\tb\"\n",
    ])
}

pub fn json_lines() -> Vec<Vec<u8>> {
    to_bytes(&[
        "\u{feff}{\"a\": 1, \"b\": {\"c\": [NaN, null]}}\r\n\n# note\n{\"\\u732b\": \"x\", \"a\": 2},\n",
        "[\n {\"a\": 1},\n {\"b\": [\"}\"]}\n]\n",
    ])
}

pub fn idx() -> Vec<Vec<u8>> {
    to_bytes(&["\0\0\x08\x03\0\0\0\x02\0\0\0\x02\0\0\0\x01abcd", "\0\0\x0b\x01\0\0\0\x02abcd"])
}

/// Python's pickles of a dict with an array, in protocols 2 and 4.
pub fn pickles() -> Vec<Vec<u8>> {
    vec![
        include_bytes!("../seeds/protocol-2.pickle").into(),
        include_bytes!("../seeds/protocol-4.pickle").into(),
    ]
}

pub fn npy() -> Vec<Vec<u8>> {
    let headers = [
        "{'descr': '<i2', 'fortran_order': False, 'shape': (6,), }\n",
        "{'shape': (2, 3), 'fortran_order': True, 'descr': '>u2'}\n",
    ];
    headers
        .map(|header| {
            [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes(), &[7; 12]].concat()
        })
        .into()
}

pub fn braces() -> Vec<Vec<u8>> {
    to_bytes(&["a-{00..11..2}.tar::b{x,y{a..c}}", "s3://b/{9..7}/{名,}"])
}

pub fn jpegs() -> Vec<Vec<u8>> {
    let jpeg = |(sampling, restarts, progressive, width): (_, _, _, u16)| {
        let levels: Vec<_> =
            (0..usize::from(width * (width - 2)) * 3).map(|at| (at * 7 % 251) as u8).collect();
        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, 60);
        encoder.set_sampling_factor(sampling);
        encoder.set_restart_interval(restarts);
        encoder.set_progressive(progressive);
        encoder.encode(&levels, width, width - 2, ColorType::Rgb).unwrap();
        file
    };
    let kinds = {
        use SamplingFactor::*;
        let small = [(R_4_2_0, 0, false), (R_4_2_2, 2, false), (R_4_4_4, 0, false), (R_4_2_0, 2, true)];
        // These scans are long enough to be surveyed.
        let large = [(R_4_2_0, 0, false, 120), (R_4_4_4, 0, false, 90)];
        small
            .into_iter()
            .map(|(sampling, restarts, progressive)| (sampling, restarts, progressive, 19))
            .chain(large)
    };
    // Progressive files from the encoders that they are named after. jpeg-encoder writes no refinement scans.
    let refined: [&[u8]; 3] = [
        include_bytes!("../seeds/libjpeg.jpg"),
        include_bytes!("../seeds/libjpeg-grey-restarts.jpg"),
        include_bytes!("../seeds/mozjpeg.jpg"),
    ];
    kinds.map(jpeg).chain(refined.map(Vec::from)).collect()
}

pub fn profiles() -> Vec<Vec<u8>> {
    to_bytes(&[
        "\u{feff}[default]\r\naws_access_key_id = 'id'\r\nAWS_SECRET_ACCESS_KEY: \"secret\"\r\n",
        "# 名\n[profile a]\nservices = b\n\n[services b]\ns3 =\n  ; note\n\tendpoint_url = http://host\nx = 1\n",
    ])
}

pub fn messages() -> Vec<Vec<u8>> {
    to_bytes(&[
        "?sv=1&sig=abc%2Bd+e\nGET https://me:pw@host:9000/猫?sig=abc%252Bd::s3://a:b/c@d/e, failed",
        "pass word\n{\"access_token\": \"Ab3/defghijk+lmnopqr/stuvw=\"} Bearer abc \x1b[2J%07",
    ])
}

/// One row, with pages of 64 bytes. Most damage to one of MindSpore's own files would fall into unused space.
pub fn mindrecords() -> Vec<Vec<u8>> {
    let map = b"\x83\xa5label\xd0\x9c\xa4name\xa2hi\xa5score\xca\x3f\0\0\0";
    let blob = b"\0\0\0\0\0\0\0\x02ab\0\0\0\0\0\0\0\x08\0\0\0\x02\x10\xff\x00\x01";
    let page = |id: u8, kind: &str, size: usize| {
        format!(
            r#"{{"page_id":{id},"page_type":"{kind}_DATA","page_type_id":0,"page_size":{},"start_row_id":0,
            "end_row_id":1,"row_group_ids":[{{"id":0,"offset":0}}]}}"#,
            8 + size
        )
    };
    let header = format!(
        r#"{{"header_size":800,"page_size":64,"page":[{},{}],"version":"3.0","shard_addresses":["a"],
        "schema":[{{"blob_fields":["data","ids"],"schema":{{"data":{{"type":"bytes"}},"name":{{"type":"string"}},
        "ids":{{"type":"int32","shape":[-1,2]}},"label":{{"type":"int64"}},"score":{{"type":"float32"}}}}}}]}}"#,
        page(0, "BLOB", blob.len()),
        page(1, "RAW", map.len())
    );
    let mut file = Vec::new();
    for (start, content) in [(0, header.as_bytes()), (800, blob), (864, map)] {
        assert!(file.len() <= start);
        file.resize(start, 0);
        file.extend((content.len() as u64).to_le_bytes().iter().chain(content));
    }
    vec![file]
}

pub fn tfrecords() -> Vec<Vec<u8>> {
    vec![
        include_bytes!("../../../tests/written/tfrecord/examples.tfrecord").into(),
        include_bytes!("../../../tests/written/tfrecord/sequences.tfrecord").into(),
    ]
}

pub fn mds_shards() -> Vec<Vec<u8>> {
    vec![
        include_bytes!("../../../tests/written/mds/encodings/shard.00000.mds").into(),
        include_bytes!("../../../tests/written/mds/modes/shard.00000.mds").into(),
    ]
}

pub fn annotations() -> Vec<Vec<u8>> {
    to_bytes(&[
        r#"[{"bbox": [1, 1, 4, 3], "category_id": 2, "segmentation": [[0.5, 0, 6, 1.2, 3, 4]], "keypoints": [1, 2, 2]}]"#,
        r#"{"width": 7, "height": 5, "flip_idx": [0], "boxes": [[0, 0, 7, 5]], "labels": ["cat"],
            "segmentation": [{"size": [5, 7], "counts": "5320:3"}]}"#,
        r#"{"annotations": [{"bbox": [0, 0, 1, 1], "label": 1, "segmentation": {"size": [5, 7], "counts": [5, 9, 21]}}]}"#,
        "0 0.5 0.5 0.25 0.25\r\n3 0.1 0.1 0.9 0.1 0.5 0.8\n",
        "1 0.5 0.5 0.2 0.2 0.1 0.1 1 0.3 0.3 2\n",
        "<annotation><size><width>7</width><height>5</height></size><object><name>cat</name><difficult>1</difficult>\
         <bndbox><xmin>1</xmin><ymin>2</ymin><xmax>3</xmax><ymax>4</ymax></bndbox></object></annotation>",
    ])
}

pub fn megatron_indexes() -> Vec<Vec<u8>> {
    use feedline_core::DType;
    use feedline_formats::tokens::index_bytes;

    vec![index_bytes(DType::UInt16, &[3, 0, 8, 1]), index_bytes(DType::Int32, &[6])]
}

pub fn edit_lists() -> Vec<Vec<u8>> {
    let boxed =
        |name: &[u8], content: &[u8]| [&(content.len() as u32 + 8).to_be_bytes(), name, content].concat();
    let numbers = |numbers: [u32; 4]| numbers.map(u32::to_be_bytes).concat();
    let handler = boxed(b"mdia", &boxed(b"hdlr", b"\0\0\0\0\0\0\0\0soun"));
    let track = [boxed(b"edts", &boxed(b"elst", &numbers([0, 1, 2500, 1024]))), handler].concat();
    vec![boxed(b"moov", &[boxed(b"mvhd", &numbers([0, 0, 0, 1000])), boxed(b"trak", &track)].concat())]
}

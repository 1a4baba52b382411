//! Tracks a loader's epoch and step while passes (its iterators) begin, advance and are abandoned.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub epoch: u64,
    pub step: u64,
}

impl Position {
    /// Turns the end of an epoch of `steps` into the start of the next epoch.
    pub fn wrapped(self, steps: u64) -> Self {
        if self.step >= steps { Self { epoch: self.epoch.wrapping_add(1), step: 0 } } else { self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PassId(u64);

/// A loader's position. Several passes can be open at once, as when a user peeks at a batch in mid-epoch.
#[derive(Clone, Debug, Default)]
pub struct Cursor {
    /// Where the next pass begins.
    start: Position,
    /// The step after the most recently yielded batch.
    reached: u64,
    /// The open passes that began at `start`, each with its next step. The most recently advanced comes last.
    open: Vec<(PassId, u64)>,
    passes: u64,
    /// The finished epoch, if the most recently yielded batch was its last.
    ended: Option<u64>,
}

impl Cursor {
    /// Where a new pass would begin.
    pub fn start(&self) -> Position {
        self.start
    }

    /// The position to save.
    pub fn position(&self) -> Position {
        Position { epoch: self.start.epoch, step: self.reached }
    }

    /// The position to save when a prefetching wrapper has yielded only `step` batches.
    ///
    /// The wrapper may already have drained the epoch. `step` then refers to that epoch, and not to the next.
    pub fn position_at(&self, step: u64, steps: u64) -> Position {
        let epoch = self.ended.filter(|_| step > 0).unwrap_or(self.start.epoch);
        Position { epoch, step }.wrapped(steps)
    }

    /// Moves to `position`. Passes that are already open stop affecting the cursor.
    pub fn seek(&mut self, position: Position) {
        *self = Self { start: position, reached: position.step, passes: self.passes, ..Self::default() };
    }

    /// Moves to the start of `epoch`. If that is the current epoch, a step loaded from a state is kept.
    pub fn set_epoch(&mut self, epoch: u64) {
        if epoch != self.start.epoch {
            self.seek(Position { epoch, step: 0 });
        }
        self.ended = None;
    }

    pub fn begin(&mut self) -> (PassId, Position) {
        self.passes += 1;
        self.open.insert(0, (PassId(self.passes), self.start.step));
        (PassId(self.passes), self.start)
    }

    /// Records that `pass` yielded a batch of an epoch of `steps`.
    pub fn advance(&mut self, pass: PassId, steps: u64) {
        let Some(step) = self.remove(pass) else { return };
        let epoch = self.start.epoch;
        if step + 1 >= steps {
            self.seek(Position { epoch, step: steps }.wrapped(steps));
            self.ended = Some(epoch);
        } else {
            self.open.push((pass, step + 1));
            self.reached = step + 1;
            self.ended = None;
        }
    }

    /// Records that `pass` was abandoned. A one-batch peek during another pass does not change the position.
    pub fn end(&mut self, pass: PassId) {
        let peeked = self.open.last() == Some(&(pass, self.start.step + 1));
        self.remove(pass);
        if let Some(&(_, step)) = self.open.last().filter(|_| peeked) {
            self.reached = self.reached.max(step);
        }
    }

    fn remove(&mut self, pass: PassId) -> Option<u64> {
        let at = self.open.iter().position(|&(id, _)| id == pass)?;
        Some(self.open.remove(at).1)
    }
}

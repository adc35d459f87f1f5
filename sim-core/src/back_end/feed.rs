//! What the back end asks of the stream of uops that it runs.
//!
//! A recording answers from a rename table, a store queue and caches. A loop knows the answers in
//! advance, as they are the same in every iteration.

use super::banks::Line;
use super::slots::{Prepared, Slot, Slots};
use crate::observer::Observer;
use crate::units::Time;

/// Hashes of the back end, for telling when a run repeats.
pub(crate) struct Fingerprint {
    /// When and where the uops since the last fingerprint run, relative to their issue.
    pub history: u64,
    /// The state that the history of the uops in flight doesn't tell.
    pub state: u64,
    /// Whether some of the run was left to chance, so that it never repeats.
    pub by_chance: bool,
}

/// Slots in program order. Where a uop is asked about, it is one of the next slot's, in their order.
pub(crate) trait Feed<'a> {
    /// Whether fingerprints are wanted.
    const REPEATS: bool;
    /// The place of a slot in the stream.
    type Position: Copy;
    /// How a uop is joined to others and to memory.
    type Wiring: 'a;

    fn code(&self) -> &'a Slots;
    /// The slot that is to issue next.
    fn next(&self) -> Self::Position;
    fn after(&self, position: Self::Position) -> Self::Position;
    /// Only for a slot that the front end has delivered.
    fn slot(&self, position: Self::Position) -> &'a Slot;

    fn wiring(&self, uop: &Prepared) -> &'a Self::Wiring;
    /// When the uop's inputs arrive and, for an observer, how many uops back the last one's producer is.
    fn inputs<O: Observer>(&self, uop: &Self::Wiring) -> (Time, Option<u32>);
    /// When its inputs would arrive had no producer that wakes its consumers early been held up.
    fn woken(&self, uop: &Self::Wiring) -> Time;
    /// Notes by how many cycles the uop that has just run was held up after it woke its consumers.
    fn note_delay(&mut self, uop: &Self::Wiring, cycles: u8);
    /// Whether it is a load that needs two accesses to the cache.
    fn is_split(&self, uop: &Self::Wiring) -> bool;
    /// The cache line that it reads, if it is a load and that is known.
    fn line(&self, uop: &Self::Wiring) -> Option<Line>;
    /// Runs the uop from `start`, and returns the cycle that its latency counts from: a later one for a
    /// load that waits for a store or a cache line.
    fn execute<O: Observer>(
        &mut self,
        uop: &Prepared,
        wiring: &Self::Wiring,
        inputs: Time,
        start: Time,
        waited_for: &mut Option<u32>,
    ) -> Time;

    /// The cycles by which the slot's store follows the one before it into the cache, if that is a limit.
    fn commit_cycles(&mut self) -> Option<u8>;
    /// When the slot's store leaves the store queue.
    fn written(&mut self, retired: Time) -> Time;
    /// Moves on from a slot that has issued.
    fn advance(&mut self, issued: Time, retired: Time, fingerprint: impl FnOnce() -> Fingerprint);
}

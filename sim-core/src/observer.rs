//! Listening to a run. An observer never changes it, and costs nothing when it is `()`.

use crate::front_end::Delivery;
use crate::program::{Prepared, Slot};
use crate::{Port, Stall};

/// Simulated time. Signed, so that a result can be ready since before the run.
pub(crate) type Time = i32;

/// When and where one uop runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub ready: Time,
    pub port: Option<Port>,
    pub started: Time,
    pub finished: Time,
    /// How many uops back the one is that it waited for last.
    pub waited_for: Option<u32>,
}

#[allow(unused_variables)]
pub(crate) trait Observer {
    /// Whether it is worth working out what only an observer needs.
    const LISTENS: bool;

    fn delivered(&mut self, now: Time, delivery: Delivery) {}
    fn scheduled(&mut self, now: Time, uop: &Prepared, run: Run) {}
    /// Follows `scheduled` for each of the slot's uops.
    fn issued(&mut self, now: Time, slot: &Slot, retired: Time) {}
    fn stalled(&mut self, now: Time, cause: Stall) {}

    /// An error if it can't take more cycles after `now`.
    fn has_room(&self, _now: Time) -> Result<(), crate::Error> {
        Ok(())
    }
}

impl Observer for () {
    const LISTENS: bool = false;
}

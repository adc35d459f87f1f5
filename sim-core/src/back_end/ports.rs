//! The execution ports and their dividers: which cycles are booked.

use crate::observer::Time;
use crate::program::Prepared;
use crate::{Port, PortSet};

/// For each of some units, a bit for every cycle of the run.
struct Calendar {
    units: usize,
    /// The words of all units for 64 cycles, then those for the next 64.
    words: Vec<u64>,
}

impl Calendar {
    #[inline(always)]
    fn first_free(&self, unit: usize, from: Time) -> Time {
        let mut from = from as usize;
        loop {
            let booked = self.words.get(from / 64 * self.units + unit).copied().unwrap_or(0);
            let free = !booked >> (from % 64);
            if free != 0 {
                return (from + free.trailing_zeros() as usize) as Time;
            }
            from = (from | 63) + 1;
        }
    }

    #[inline(always)]
    fn book(&mut self, unit: usize, cycle: Time) {
        let index = cycle as usize / 64 * self.units + unit;
        *super::grown_to(&mut self.words, index) |= 1 << (cycle as usize % 64);
    }

    /// Books the first `count` free cycles from `from` on. Where an older uop has a booking among
    /// them, real hardware would have delayed that one instead; the unit's total work is the same.
    fn book_next(&mut self, unit: usize, mut from: Time, count: u16) {
        for _ in 0..count {
            from = self.first_free(unit, from);
            self.book(unit, from);
        }
    }
}

pub(super) struct Ports {
    ports: Calendar,
    dividers: Calendar,
    /// The cycles in which each port delivers a result, where that is a limit.
    buses: Calendar,
    /// For each port, the quarters of a cycle that its uops have taken and that are not booked yet.
    owed: [u8; Port::LIMIT],
}

impl Ports {
    pub fn new(count: usize, expected_cycles: usize) -> Self {
        let words = vec![0; count * expected_cycles.div_ceil(64)];
        Self {
            ports: Calendar { units: count, words },
            buses: Calendar { units: count, words: Vec::new() },
            dividers: Calendar { units: count, words: Vec::new() },
            owed: [0; Port::LIMIT],
        }
    }

    /// The first cycle from `ready` on in which `port` can start `uop`.
    #[inline(always)]
    pub fn first_start(&self, port: Port, uop: &Prepared, ready: Time) -> Time {
        let mut start = self.ports.first_free(port.index(), ready);
        while uop.divider_cycles > 0 && self.dividers.first_free(port.index(), start) > start {
            start =
                self.ports.first_free(port.index(), self.dividers.first_free(port.index(), start));
        }
        start
    }

    pub fn has_free_bus(&self, port: Port, cycle: Time) -> bool {
        self.buses.first_free(port.index(), cycle) == cycle
    }

    /// Books the port's result bus for its first free cycle from `cycle` on.
    pub fn book_bus(&mut self, port: Port, cycle: Time) {
        self.buses.book_next(port.index(), cycle, 1);
    }

    /// The port of `among` that can start `uop` first. Ties go to the one in least demand.
    pub fn earliest(
        &self,
        among: PortSet,
        uop: &Prepared,
        ready: Time,
        demand: &[u32; Port::LIMIT],
    ) -> Port {
        let rank = |port: &Port| (self.first_start(*port, uop, ready), demand[port.index()]);
        among.iter().min_by_key(rank).unwrap_or(Port(0))
    }

    #[inline(always)]
    pub fn book(&mut self, port: Port, uop: &Prepared, start: Time) {
        self.ports.book(port.index(), start);
        if uop.extra_quarters | u16::from(uop.divider_cycles) != 0 {
            let owed = &mut self.owed[port.index() % Port::LIMIT];
            let quarters = u16::from(*owed) + uop.extra_quarters;
            *owed = (quarters % 4) as u8;
            self.ports.book_next(port.index(), start, quarters / 4);
            self.dividers.book_next(port.index(), start, uop.divider_cycles.into());
        }
    }

    /// What the bookings don't show, for telling when a run repeats.
    pub fn state(&self) -> u64 {
        let words = self.owed.as_chunks().0.iter();
        words.fold(0, |state, &word| state << 2 | u64::from_le_bytes(word))
    }
}

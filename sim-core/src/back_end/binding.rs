//! How a core with a coprocessor binds a uop to one of its ports.
//!
//! AMD doesn't publish the rules. Here each port gets a cost from what the hardware can know at that
//! moment, and the cheapest wins. The weights were fitted to loops that were measured on Zen 3.

use crate::observer::Time;
use crate::{Port, PortSet};

/// The most schedulers that a machine can have. One more stands for none.
pub(crate) const MAX_SCHEDULERS: usize = 15;
/// The age, in cycles, of the counts of waiting uops that a choice goes by.
const COUNT_AGE: Time = 2;

/// What makes a port costly, for one kind of uop.
pub(super) struct Weights {
    /// Each uop of this cycle that went to the port, and each that went to its scheduler.
    port_taken: i32,
    scheduler_taken: i32,
    /// Each uop that waits for the port, up to so many; and a scheduler that is fuller than another.
    waiting: i32,
    most_waiting: u16,
    fuller: i32,
    /// Each other port of the uop that has gone unused for longer.
    recent: i32,
    /// The most that chance adds.
    chance: i32,
}

/// Arithmetic spreads over the ALUs within a group, and hardly looks beyond it.
pub(super) const ALU: Weights = Weights {
    port_taken: 256,
    scheduler_taken: 96,
    waiting: 3,
    most_waiting: u16::MAX,
    fuller: 8,
    recent: 0,
    chance: 0,
};
/// Loads and stores take the address units in turn.
pub(super) const ADDRESS: Weights = Weights {
    port_taken: 0,
    scheduler_taken: 0,
    waiting: 0,
    most_waiting: 0,
    fuller: 0,
    recent: 1,
    chance: 0,
};
/// Vector uops are balanced between schedulers more than between pipes. What tips a close choice is
/// not known. Any fixed rule locks a loop into a pattern of its own making, so it is left to chance,
/// from a fixed seed.
pub(super) const VECTOR: Weights = Weights {
    port_taken: 0,
    scheduler_taken: 96,
    waiting: 8,
    most_waiting: 16,
    fuller: 32,
    recent: 16,
    chance: 64,
};

/// The uops that wait for each port, and in each scheduler.
#[derive(Clone, Copy, Default)]
struct Counts {
    ports: [u16; Port::LIMIT],
    schedulers: [u16; MAX_SCHEDULERS + 1],
}

/// The integer or the vector schedulers, at the time when the latest uop entered one.
#[derive(Default)]
pub(super) struct Side {
    pub now: Time,
    scheduler_of: [u8; Port::LIMIT],
    sizes: [u16; MAX_SCHEDULERS + 1],
    waiting: Counts,
    /// `waiting` at the start of each of the last cycles.
    earlier: [Counts; 4],
    /// The uops that have entered in this cycle.
    taken: Counts,
    pub entered_now: u16,
    /// For each cycle, the ports that give an entry back in it.
    releases: Vec<PortSet>,
    /// For each port, how many uops had entered with its latest.
    last_use: [u32; Port::LIMIT],
    entered: u32,
    dice: u64,
}

impl Side {
    /// Each scheduler is its ports and its size.
    pub fn new(schedulers: &[(PortSet, u16)]) -> Self {
        let mut scheduler_of = [MAX_SCHEDULERS as u8; Port::LIMIT];
        let mut sizes = [u16::MAX; MAX_SCHEDULERS + 1];
        for (&(ports, size), number) in schedulers.iter().zip(0..) {
            ports.iter().for_each(|port| scheduler_of[port.index()] = number);
            sizes[usize::from(number)] = size;
        }
        Self { scheduler_of, sizes, ..Self::default() }
    }

    fn scheduler(&self, port: Port) -> usize {
        usize::from(self.scheduler_of[port.index()]) % (MAX_SCHEDULERS + 1)
    }

    pub fn advance(&mut self, to: Time) {
        while self.now < to {
            self.now += 1;
            (self.taken, self.entered_now) = Default::default();
            for port in self.releases.get(self.now as usize).copied().unwrap_or_default().iter() {
                self.waiting.ports[port.index()] -= 1;
                self.waiting.schedulers[self.scheduler(port)] -= 1;
            }
            self.earlier[self.now as usize % self.earlier.len()] = self.waiting;
        }
    }

    pub fn is_full(&self, port: Port) -> bool {
        self.waiting.schedulers[self.scheduler(port)] >= self.sizes[self.scheduler(port)]
    }

    /// The cheapest of some ports, each of which also costs its `bias`.
    #[inline(always)]
    pub fn choose(
        &mut self,
        among: PortSet,
        weights: &Weights,
        bias: impl Fn(Port) -> i32,
    ) -> Option<Port> {
        if among.0 & among.0.wrapping_sub(1) == 0 {
            return among.iter().next();
        }
        let old = &self.earlier[(self.now - COUNT_AGE) as usize % self.earlier.len()];
        let least = among
            .iter()
            .fold(u16::MAX, |least, port| least.min(old.schedulers[self.scheduler(port)]));
        let mut best = (i32::MAX, None);
        for port in among.iter() {
            let (index, scheduler) = (port.index(), self.scheduler(port));
            let mut cost = bias(port)
                + weights.port_taken * i32::from(self.taken.ports[index])
                + weights.scheduler_taken * i32::from(self.taken.schedulers[scheduler])
                + weights.waiting * i32::from(old.ports[index].min(weights.most_waiting))
                + weights.fuller * i32::from(old.schedulers[scheduler] > least);
            if weights.recent > 0 {
                let is_staler = |other: &Port| self.last_use[other.index()] < self.last_use[index];
                cost += weights.recent * among.iter().filter(is_staler).count() as i32;
            }
            if weights.chance > 0 {
                // Knuth's linear congruential generator.
                self.dice = self
                    .dice
                    .wrapping_mul(6_364_136_223_846_793_005)
                    .wrapping_add(1_442_695_040_888_963_407);
                cost += (weights.chance * (self.dice >> 48) as i32) >> 16;
            }
            if cost < best.0 {
                best = (cost, Some(port));
            }
        }
        best.1
    }

    /// Takes in a uop for `port`, whose entry is free again at `release`.
    pub fn enter(&mut self, port: Port, release: Time) {
        let scheduler = self.scheduler(port);
        for counts in [&mut self.waiting, &mut self.taken] {
            counts.ports[port.index()] += 1;
            counts.schedulers[scheduler] += 1;
        }
        let releases = super::grown_to(&mut self.releases, release as usize);
        *releases = *releases | port.into();
        self.entered_now += 1;
        self.entered += 1;
        self.last_use[port.index()] = self.entered;
    }

    pub fn has_used_chance(&self) -> bool {
        self.dice != 0
    }
}

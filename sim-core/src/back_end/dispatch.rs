//! Dispatch to a core whose vector side is a coprocessor, as AMD's is.
//!
//! An integer uop is bound to a port mostly by its dispatch group, however full that port's
//! scheduler is, and holds up dispatch until there is room. A vector uop first waits, in order, in a
//! queue that can't schedule, so that integer work can run ahead; it is bound as it leaves, to the
//! emptier scheduler.

use std::collections::VecDeque;

use super::binding::{self, Side};
use super::ports::Ports;
use crate::addresses::mix;
use crate::observer::Time;
use crate::program::{Execution, Prepared};
use crate::{Machine, Port, PortChoice, PortSet};

/// What an ALU costs, beside the [`binding::ALU`] weights: for each half of a uop that is yet to come
/// in the group and has little choice, for each place in the order of ports, and for having a result
/// bus, which leaves it for uops that need one.
const CLAIM: i32 = 128;
const PLACE: i32 = 16;
const HAS_BUS: i32 = 100;

pub(super) struct Dispatcher<'a> {
    machine: &'a Machine,
    /// The ports that have a scheduler, those behind the queue, and those that share a result bus.
    scheduled: PortSet,
    vector_ports: PortSet,
    bus_ports: PortSet,
    return_bus: Option<Port>,
    integer: Side,
    vector: Side,
    /// When each uop in the queue leaves it.
    queue: VecDeque<Time>,
    /// In halves, the uops of this group that are yet to come and have little choice of port.
    claims: [u8; Port::LIMIT],
    /// The ports in [`Machine::port_order`], which are the ALUs, and what each costs when it is idle.
    alus: PortSet,
    costs: [i32; Port::LIMIT],
    /// Nothing is dispatched before this cycle.
    pub stalled_until: Time,
}

/// What a uop with one or two ports claims of each.
fn claim(uop: &Prepared) -> u8 {
    // Without a `popcnt` instruction, this is quicker than counting.
    let without_first = |ports: u32| ports & ports.wrapping_sub(1);
    match without_first(uop.ports.0) {
        _ if uop.execution != Execution::Port => 0,
        0 => 2,
        others if without_first(others) == 0 => 1,
        _ => 0,
    }
}

impl<'a> Dispatcher<'a> {
    pub fn new(machine: &'a Machine) -> Option<Self> {
        if !machine.has_coprocessor() {
            return None;
        }
        let ports = |label: &str| machine.port_set(label).unwrap_or_default();
        let schedulers: Vec<_> =
            machine.schedulers.iter().map(|it| (ports(&it.ports), it.size)).collect();
        let bus_ports = ports(&machine.result_buses);
        let (mut alus, mut costs) = (PortSet::NONE, [0; Port::LIMIT]);
        for (label, place) in machine.port_order.iter().zip(0..Port::LIMIT as i32) {
            for port in ports(label).iter() {
                costs[port.index()] = PLACE * place + HAS_BUS * i32::from(bus_ports.contains(port));
                alus = alus | port.into();
            }
        }
        Some(Self {
            machine,
            scheduled: schedulers.iter().fold(PortSet::NONE, |all, &(ports, _)| all | ports),
            vector_ports: ports(&machine.coprocessor_ports),
            bus_ports,
            return_bus: ports(&machine.return_bus).iter().next(),
            integer: Side::new(&schedulers),
            vector: Side::new(&schedulers),
            queue: VecDeque::new(),
            claims: [0; Port::LIMIT],
            alus,
            costs,
            stalled_until: 0,
        })
    }

    pub fn begin_group(&mut self) {
        self.claims = [0; Port::LIMIT];
    }

    /// Notes a uop of the group, so that those before it that have a choice leave room for it.
    #[inline]
    pub fn foresee(&mut self, uop: &Prepared) {
        let claim = claim(uop);
        if claim > 0 && uop.ports.is_subset(self.alus) {
            for port in uop.ports.iter() {
                self.claims[port.index()] = self.claims[port.index()].saturating_add(claim);
            }
        }
    }

    /// Binds `uop` to a port and books its start, which is at `ready` or later.
    pub fn start(
        &mut self,
        uop: &Prepared,
        now: Time,
        ready: Time,
        ports: &mut Ports,
        demand: &[u32; Port::LIMIT],
    ) -> (Port, Time) {
        let earliest = || ports.earliest(uop.ports, uop, ready, demand);
        // A division goes to the divider that is free first.
        let is_unbound = self.machine.port_choice == PortChoice::Earliest || uop.divider_cycles > 0;
        let ideal = is_unbound.then(earliest);
        let now = now.max(self.stalled_until);
        let is_vector = uop.ports.is_subset(self.vector_ports);
        let port = if is_vector {
            self.enter_vector(uop, ideal, now)
        } else if uop.ports.is_subset(self.scheduled) {
            self.enter_integer(uop, ideal, now)
        } else {
            let port = earliest();
            let start = ports.first_start(port, uop, ready);
            ports.book(port, uop, start);
            return (port, start);
        };
        let side = if is_vector { &mut self.vector } else { &mut self.integer };
        let mut start = ports.first_start(
            port,
            uop,
            ready.max(side.now + Time::from(self.machine.issue_to_start)),
        );
        // Uops of different latency can't finish together on one port.
        let latency = Time::from(uop.first_result.max(1));
        if self.bus_ports.contains(port) {
            while !ports.has_free_bus(port, start + latency) {
                start = ports.first_start(port, uop, start + 1);
            }
            ports.book_bus(port, start + latency);
        } else if let Some(bus) = self.return_bus.filter(|_| is_vector && uop.writes_integer) {
            ports.book_bus(bus, start + latency);
        }
        ports.book(port, uop, start);

        let machine = self.machine;
        let delay = if is_vector {
            machine.vector_scheduler_release
        } else {
            machine.integer_scheduler_release
        };
        side.enter(port, start + Time::from(delay));
        (port, start)
    }

    fn enter_integer(&mut self, uop: &Prepared, ideal: Option<Port>, now: Time) -> Port {
        self.integer.advance(now);
        for port in uop.ports.iter().filter(|_| claim(uop) > 0) {
            self.claims[port.index()] = self.claims[port.index()].saturating_sub(claim(uop));
        }
        let bias =
            |port: Port| self.costs[port.index()] + CLAIM * i32::from(self.claims[port.index()]);
        let port = match ideal {
            None if uop.ports.is_subset(self.alus) => {
                self.integer.choose(uop.ports, &binding::ALU, bias)
            }
            None => self.integer.choose(uop.ports, &binding::ADDRESS, |_| 0),
            ideal => ideal,
        };
        let port = port.unwrap_or(Port(0));
        while self.integer.is_full(port) {
            self.integer.advance(self.integer.now + 1);
            self.stalled_until = self.integer.now;
        }
        port
    }

    fn enter_vector(&mut self, uop: &Prepared, ideal: Option<Port>, now: Time) -> Port {
        let is_busy = self.vector.entered_now >= self.machine.issue_width;
        self.vector.advance(now.max(self.vector.now + Time::from(is_busy)));
        let among = ideal.map_or(uop.ports, PortSet::from);
        let port = loop {
            let open = among.iter().filter(|&port| !self.vector.is_full(port)).collect();
            match self.vector.choose(open, &binding::VECTOR, |_| 0) {
                Some(port) => break port,
                None => self.vector.advance(self.vector.now + 1),
            }
        };
        self.queue.push_back(self.vector.now);
        if self.queue.len() > self.machine.coprocessor_queue.into() {
            self.stalled_until = self.stalled_until.max(self.queue.pop_front().unwrap_or(0));
        }
        port
    }

    /// Its state relative to `now`, for telling when a run repeats.
    pub fn state(&self, now: Time) -> u64 {
        let ahead = [self.stalled_until, self.vector.now].map(|time| (time - now).max(-1) as u64);
        ahead.into_iter().fold(0, mix)
    }

    /// Whether the run can't repeat, because a choice was left to chance.
    pub fn has_used_chance(&self) -> bool {
        self.vector.has_used_chance()
    }
}

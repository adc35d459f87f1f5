//! The renamer takes uops from the uop queue, gives them their resources, and binds them to ports.

use super::buffers::{Buffer, Entries};
use super::dispatch::Dispatcher;
use super::move_elimination::MoveSlots;
use super::port_choice::PortChooser;
use super::ports::Ports;
use super::retirement::Retirement;
use super::scheduler::Scheduler;
use crate::addresses::mix;
use crate::grouping::Group;
use crate::observer::{Observer, Run, Time};
use crate::program::{Execution, Prepared, Program, Slot};
use crate::steady_state::Iteration;
use crate::{Machine, Options, Port, Stall};

/// The start of a uop from before the run.
const LONG_AGO: Time = Time::MIN / 2;

pub(crate) struct Renamer<'a> {
    machine: &'a Machine,
    program: &'a Program,
    empty_group: Group,
    reorder_buffer: Entries,
    buffers: Vec<(Buffer, Entries)>,
    move_slots: MoveSlots,
    chooser: PortChooser,
    /// Takes the chooser's place on a core with a coprocessor.
    dispatcher: Option<Dispatcher<'a>>,
    scheduler: Scheduler,
    ports: Ports,
    retirement: Retirement,
    /// How much the program wants each port, for choices that are free.
    demand: [u32; Port::LIMIT],
    /// A ring of the cycles that the latest uops' results count from.
    starts: Vec<Time>,
    renamed: usize,
    next_slot: usize,
    /// The iteration, modulo the program's period.
    phase: u32,
    last_issue: Time,
    /// A hash of when and where this iteration's uops have run, relative to their issue.
    history: u64,
}

impl<'a> Renamer<'a> {
    pub fn new(machine: &'a Machine, program: &'a Program, options: &Options) -> Self {
        let expected_cycles = options.min_cycles.min(4096) as usize + 256;
        let mut demand = [0; Port::LIMIT];
        for uop in program.uops.iter().filter(|uop| uop.execution == Execution::Port) {
            let share = 210 * (4 + u32::from(uop.extra_quarters)) / uop.ports.len() as u32;
            for port in uop.ports.iter() {
                demand[port.index()] = share.saturating_add(demand[port.index()]);
            }
        }
        Self {
            machine,
            program,
            empty_group: Group::empty(machine, options.simple_front_end),
            reorder_buffer: Entries::new(machine.reorder_buffer),
            buffers: Buffer::scarce(machine, program),
            move_slots: MoveSlots::new(machine),
            chooser: PortChooser::new(machine),
            dispatcher: Dispatcher::new(machine),
            scheduler: Scheduler::new(machine, expected_cycles),
            ports: Ports::new(machine.ports.len(), expected_cycles),
            retirement: Retirement::new(machine),
            demand,
            starts: vec![LONG_AGO; (program.reach() + 1).next_power_of_two()],
            renamed: 0,
            next_slot: 0,
            phase: 0,
            last_issue: 0,
            history: 0,
        }
    }

    /// Issues what it can of the `queued` uops, and reports each iteration that it finishes.
    #[inline]
    pub fn cycle<O: Observer>(
        &mut self,
        now: Time,
        queued: &mut u32,
        observer: &mut O,
        mut finished: impl FnMut(Iteration),
    ) {
        self.scheduler.begin_cycle(now);
        self.chooser.begin_cycle(&self.scheduler.counts);
        let (program, width) = (self.program, self.machine.issue_width);
        if !self.reorder_buffer.has_room(width.into(), now) {
            return observer.stalled(now, Stall::ReorderBuffer);
        }
        if !self.scheduler.has_room(width.into()) {
            return observer.stalled(now, Stall::Scheduler);
        }
        if self.dispatcher.as_ref().is_some_and(|it| it.stalled_until <= now) {
            self.look_ahead(*queued);
        }
        let mut group = self.empty_group;
        for position in 0..width.min(self.machine.reorder_buffer) {
            let slot = &program.slots[self.next_slot];
            if let Some(cause) = self.obstacle(slot, &group, *queued, now) {
                return observer.stalled(now, cause);
            }
            group.add(slot);
            let retired = self.issue(slot, position, now, observer);
            *queued -= u32::from(slot.leaves_queue);
            self.next_slot += 1;
            if self.next_slot == program.slots.len() {
                self.next_slot = 0;
                self.phase = (self.phase + 1) & (program.period - 1);
                let state = self.state(&group, *queued, now);
                let history = std::mem::take(&mut self.history);
                let by_chance = self.dispatcher.as_ref().is_some_and(Dispatcher::has_used_chance);
                finished(Iteration { issued: now, retired, history, state, by_chance });
            }
            if slot.ends_group && position + 1 < width {
                return observer.stalled(now, Stall::Grouping);
            }
        }
    }

    /// Shows the dispatcher the group that is next in line.
    #[inline(never)]
    fn look_ahead(&mut self, queued: u32) {
        let Some(dispatcher) = &mut self.dispatcher else { return };
        dispatcher.begin_group();
        let (mut group, mut next, program) = (self.empty_group, self.next_slot, self.program);
        while u32::from(group.size) < queued && group.has_room_for(&program.slots[next]) {
            let slot = &program.slots[next];
            program.uops_of(slot).iter().for_each(|uop| dispatcher.foresee(uop));
            group.add(slot);
            next = if next + 1 == program.slots.len() { 0 } else { next + 1 };
        }
    }

    /// What keeps `slot` from joining this cycle's group.
    #[inline(always)]
    fn obstacle(&self, slot: &Slot, group: &Group, queued: u32, now: Time) -> Option<Stall> {
        if queued == 0 {
            return Some(Stall::FrontEnd);
        }
        if !group.has_room_for(slot) {
            return Some(Stall::Grouping);
        }
        for (buffer, entries) in &self.buffers {
            let takes = slot.takes[*buffer as usize];
            if takes > 0 && !entries.has_room(takes.into(), now) {
                return Some(buffer.stall());
            }
        }
        if self.dispatcher.as_ref().is_some_and(|dispatcher| dispatcher.stalled_until > now) {
            return Some(Stall::Scheduler);
        }
        let full = self.scheduler.full_ports;
        let is_shut_out =
            |uop: &Prepared| uop.execution == Execution::Port && uop.ports.is_subset(full);
        (!full.is_empty() && self.program.uops_of(slot).iter().any(is_shut_out))
            .then_some(Stall::Scheduler)
    }

    /// Issues one slot and returns when it will retire.
    #[inline]
    fn issue<O: Observer>(
        &mut self,
        slot: &Slot,
        position: u16,
        now: Time,
        observer: &mut O,
    ) -> Time {
        let mut complete = now + 1;
        for uop in self.program.uops_of(slot) {
            let run = self.schedule::<O>(uop, position, now);
            let earliest = run.started + Time::from(self.machine.start_to_retire);
            complete = complete.max(run.finished + 1).max(run.port.map_or(0, |_| earliest));
            let port = run.port.map_or(u8::MAX, |port| port.0);
            self.remember(((run.finished - now) as u64) << 8 | u64::from(port));
            observer.scheduled(now, uop, run);
        }
        let retired = self.retirement.retire(slot, self.phase, complete);
        self.reorder_buffer.take(retired);
        for (buffer, entries) in &mut self.buffers {
            (0..slot.takes[*buffer as usize]).for_each(|_| entries.take(retired));
        }
        self.remember(((retired - now) as u64) << 32 | (now - self.last_issue) as u64);
        self.last_issue = now;
        observer.issued(now, slot, retired);
        retired
    }

    fn remember(&mut self, event: u64) {
        self.history = (self.history.rotate_left(23) ^ event).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    /// When the waits in `range` are over, and how far back the last one reaches.
    #[inline]
    fn wait<O: Observer>(&self, range: std::ops::Range<u32>) -> (Time, Option<u32>) {
        let (mut over, mut last) = (LONG_AGO, None);
        for wait in &self.program.waits[range.start as usize..range.end as usize] {
            let producer = self.renamed.wrapping_sub(wait.back as usize) & (self.starts.len() - 1);
            let arrives = self.starts[producer] + wait.latency;
            if O::LISTENS && arrives > over.max(-1) {
                last = Some(wait.back);
            }
            over = over.max(arrives);
        }
        (over, last)
    }

    /// Settles when and where `uop` runs.
    #[inline]
    fn schedule<O: Observer>(&mut self, uop: &Prepared, position: u16, now: Time) -> Run {
        let (inputs, mut waited_for) = self.wait::<O>(uop.waits.clone());
        let at_rename = match uop.execution {
            Execution::Move { from, to } => self.move_slots.rename(from, to, now),
            execution => {
                self.move_slots.overwrite(uop.overwrites, now);
                execution == Execution::Rename
            }
        };
        let (ready, port, started, mut counts_from) = if at_rename {
            let ready = inputs.max(now);
            (ready, None, ready, ready - Time::from(uop.move_latency))
        } else {
            let ready = self.wake_up(inputs, now);
            let (port, started) = self.start(uop, position, now, ready);
            (ready, port, started, started)
        };
        if uop.stores_end > uop.waits.end {
            let (stored, store) = self.wait::<O>(uop.waits.end..uop.stores_end);
            if stored > counts_from {
                (counts_from, waited_for) = (stored, store);
            }
        }
        let index = self.renamed & (self.starts.len() - 1);
        self.starts[index] = counts_from;
        self.renamed += 1;
        Run { ready, port, started, finished: counts_from + Time::from(uop.latency), waited_for }
    }

    /// When a uop that issues `now` sees inputs that arrive at `inputs`.
    fn wake_up(&self, inputs: Time, now: Time) -> Time {
        let earliest = now + Time::from(self.machine.issue_to_start);
        let is_late = ((inputs - earliest) as u32) < self.machine.late_wakeup.into();
        inputs.max(earliest) + Time::from(is_late)
    }

    /// Binds `uop` to a port and books its start there.
    #[inline(always)]
    fn start(
        &mut self,
        uop: &Prepared,
        position: u16,
        now: Time,
        ready: Time,
    ) -> (Option<Port>, Time) {
        if uop.execution == Execution::Unhindered {
            return (None, ready);
        }
        let (port, started) = if let Some(dispatcher) = &mut self.dispatcher {
            dispatcher.start(uop, now, ready, &mut self.ports, &self.demand)
        } else {
            let open = uop.ports.without(self.scheduler.full_ports);
            let among = if open.is_empty() { uop.ports } else { open };
            let port = (self.chooser.choose(among, position, &self.scheduler.counts))
                .unwrap_or_else(|| self.ports.earliest(among, uop, ready, &self.demand));
            let started = self.ports.first_start(port, uop, ready);
            self.ports.book(port, uop, started);
            (port, started)
        };
        self.scheduler.add(port, started);
        if uop.splits.has(self.phase) {
            let other = self.ports.earliest(uop.ports, uop, started + 1, &self.demand);
            let second_half = self.ports.first_start(other, uop, started + 1);
            self.ports.book(other, uop, second_half);
            return (Some(other), second_half);
        }
        (Some(port), started)
    }

    /// A hash of the state that the history of the uops in flight doesn't tell.
    fn state(&self, group: &Group, queued: u32, now: Time) -> u64 {
        let chooser =
            self.dispatcher.as_ref().map_or_else(|| self.chooser.state(), |it| it.state(now));
        let parts =
            [self.move_slots.state(now), chooser, self.retirement.state(now), self.ports.state()];
        parts.into_iter().fold(
            u64::from(self.phase) << 48 | u64::from(group.size) << 32 | u64::from(queued),
            mix,
        )
    }
}

//! The observer that records a [`Trace`].

use std::collections::VecDeque;

use crate::back_end::{Buffer, grown_to};
use crate::front_end::Delivery;
use crate::observer::{Observer, Run, Time};
use crate::program::{Prepared, Slot};
use crate::{
    Block, Cycle, CycleRecord, Error, MAX_TRACE_UOPS, Machine, Options, Source, Stall, Trace,
    UopRecord, pipeline,
};

/// Runs `block` on `machine` as [`simulate`](crate::simulate) does, and records every uop.
pub fn trace(machine: &Machine, block: &Block, options: &Options) -> Result<Trace, Error> {
    let per_iteration: usize = block.instructions.iter().map(|it| it.uops.len()).sum();
    let mut recorder = Recorder {
        block,
        per_iteration,
        uops: Vec::new(),
        cycles: Vec::new(),
        changes: Vec::new(),
        uop_queue: VecDeque::new(),
        instruction_queue: VecDeque::new(),
        predecoded: None,
    };
    let outcome = pipeline::run(machine, block, options, &mut recorder)?;
    recorder.cycles.resize(outcome.cycles.end as usize, CycleRecord::default());
    recorder.changes.resize(recorder.cycles.len(), [0; LEVELS]);
    recorder.sum_levels();
    recorder.uops.truncate(per_iteration * outcome.iterations.end as usize);
    Ok(Trace { outcome, uops: recorder.uops, cycles: recorder.cycles })
}

/// What has an occupancy, after each [`Buffer`].
#[derive(Clone, Copy)]
enum Level {
    InstructionQueue = Buffer::COUNT as isize,
    UopQueue,
    ReorderBuffer,
    Scheduler,
}

const LEVELS: usize = Level::Scheduler as usize + 1;

struct Recorder<'a> {
    block: &'a Block,
    per_iteration: usize,
    uops: Vec<UopRecord>,
    cycles: Vec<CycleRecord>,
    /// How each occupancy changes in each cycle.
    changes: Vec<[i32; LEVELS]>,
    /// When each uop that is yet to issue was queued, and from where.
    uop_queue: VecDeque<(Cycle, Source)>,
    /// When each instruction that is yet to issue was predecoded.
    instruction_queue: VecDeque<Cycle>,
    /// The same for the instruction that is issuing.
    predecoded: Option<Cycle>,
}

impl Recorder<'_> {
    fn change(&mut self, cycle: Time, level: usize, by: i32) {
        if cycle as u64 <= MAX_TRACE_UOPS {
            grown_to(&mut self.changes, cycle as usize)[level] += by;
        }
    }

    fn occupy(&mut self, level: usize, from: Time, until: Time, entries: i32) {
        self.change(from, level, entries);
        self.change(until, level, -entries);
    }

    fn sum_levels(&mut self) {
        let mut levels = [0; LEVELS];
        for (cycle, changes) in self.cycles.iter_mut().zip(&self.changes) {
            levels.iter_mut().zip(changes).for_each(|(level, change)| *level += change);
            [
                cycle.load_queue,
                cycle.store_queue,
                cycle.integer_registers,
                cycle.vector_registers,
                cycle.instruction_queue,
                cycle.uop_queue,
                cycle.reorder_buffer,
                cycle.scheduler,
            ] = levels.map(|level| u16::try_from(level).unwrap_or(u16::MAX));
        }
    }
}

impl Observer for Recorder<'_> {
    const LISTENS: bool = true;

    fn delivered(&mut self, now: Time, delivery: Delivery) {
        let Delivery { uops, source, predecoded, decoded } = delivery;
        self.uop_queue.extend(std::iter::repeat_n((now as Cycle, source), uops as usize));
        self.instruction_queue.extend(std::iter::repeat_n(now as Cycle, predecoded.into()));
        self.change(now, Level::UopQueue as usize, uops as i32);
        self.change(
            now,
            Level::InstructionQueue as usize,
            i32::from(predecoded) - i32::from(decoded),
        );
    }

    fn scheduled(&mut self, now: Time, uop: &Prepared, run: Run) {
        let (queued, source) =
            self.uop_queue.front().copied().unwrap_or((now as Cycle, Source::Ideal));
        if uop.id.uop == 0 {
            let next = self.block.instructions.get(uop.id.instruction as usize + 1);
            self.predecoded = None;
            if source == Source::Decoders {
                self.predecoded = self.instruction_queue.pop_front();
                if next.is_some_and(|next| next.fused_with_previous) {
                    self.instruction_queue.pop_front();
                }
            }
        }
        if run.port.is_some() {
            self.occupy(Level::Scheduler as usize, now, run.started, 1);
        }
        let position = self.uops.len();
        self.uops.push(UopRecord {
            iteration: (position / self.per_iteration) as u32,
            instruction: uop.id.instruction,
            uop: uop.id.uop,
            source,
            predecoded: self.predecoded,
            queued,
            issued: now as Cycle,
            ready: run.ready as Cycle,
            port: run.port,
            started: run.started as Cycle,
            finished: run.finished as Cycle,
            retired: 0,
            waited_for: run.waited_for.and_then(|back| (position as u32).checked_sub(back)),
        });
    }

    fn issued(&mut self, now: Time, slot: &Slot, retired: Time) {
        let first = self.uops.len() - slot.uops.len();
        self.uops[first..].iter_mut().for_each(|uop| uop.retired = retired as Cycle);
        if slot.leaves_queue {
            self.uop_queue.pop_front();
            self.change(now, Level::UopQueue as usize, -1);
        }
        self.occupy(Level::ReorderBuffer as usize, now, retired, 1);
        for (buffer, takes) in slot.takes.into_iter().enumerate() {
            self.occupy(buffer, now, retired, takes.into());
        }
        grown_to(&mut self.cycles, now as usize).issued += 1;
    }

    fn stalled(&mut self, now: Time, cause: Stall) {
        grown_to(&mut self.cycles, now as usize).stall = Some(cause);
    }

    fn has_room(&self, now: Time) -> Result<(), Error> {
        pipeline::limit("the number of uops to trace", self.uops.len() as u64, MAX_TRACE_UOPS)?;
        pipeline::limit("the number of cycles to trace", now as u64, MAX_TRACE_UOPS)
    }
}

//! The front end: from bytes to the uop queue.
//!
//! A full uop queue stops the whole front end and changes nothing else about it. So its cycles are
//! run once, on their own, until they repeat; the pipeline then plays that [`Supply`] back whenever
//! the queue has room.

mod decoders;
mod layout;
mod loop_buffer;
mod microcode;
mod predecoder;
mod uop_cache;

use crate::{Block, Machine, Options, Repeat, Source};
use layout::{Cursor, Layout};
use predecoder::Predecoder;
use uop_cache::UopCache;

/// What the front end does in one cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Delivery {
    /// Uops that enter the uop queue.
    pub uops: u32,
    pub source: Source,
    /// Instructions that enter the instruction queue.
    pub predecoded: u8,
    /// Instructions that leave it.
    pub decoded: u8,
}

impl Delivery {
    fn of(uops: u32, source: Source) -> Self {
        Self { uops, source, predecoded: 0, decoded: 0 }
    }
}

/// The front end's cycles: some that happen once, then some that repeat for ever.
#[derive(PartialEq)]
pub(crate) struct Supply {
    pub cycles: Vec<Delivery>,
    /// Where playing goes on after the last cycle.
    pub repeat_from: usize,
    /// The iterations that the repeating cycles deliver.
    iterations: u64,
    /// The most uops that can be in the queue for the front end to run.
    pub runs_up_to: u32,
}

impl Supply {
    /// The cycles of an iteration that these parts of the front end take, if any.
    pub fn cycles_from(&self, sources: &[Source]) -> Option<f64> {
        let repeating = self.cycles[self.repeat_from..].iter();
        let cycles = repeating.filter(|cycle| sources.contains(&cycle.source)).count();
        (cycles > 0).then(|| cycles as f64 / self.iterations as f64)
    }

    /// The copies of the loop that the loop buffer holds, if it replays it.
    pub fn replayed_copies(&self) -> Option<usize> {
        (self.cycles[0].source == Source::LoopBuffer).then_some(self.iterations as usize)
    }

    /// Whole iterations at a time, whenever the queue is down to `runs_up_to`.
    fn in_bulk(layout: &Layout, iterations: u32, source: Source, runs_up_to: u32) -> Self {
        let cycles = vec![Delivery::of(layout.uops * iterations, source)];
        Self { cycles, repeat_from: 0, iterations: iterations.into(), runs_up_to }
    }
}

/// A stage that is taken to be no limit, to find the bound of the other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ideal {
    Nothing,
    Predecoder,
    Decoders,
}

/// Runs the front end on `block`, moved up by `shift` bytes, until it repeats.
pub(crate) fn supply(
    machine: &Machine,
    block: &Block,
    shift: u64,
    options: &Options,
    ideal: Ideal,
) -> Supply {
    let layout = Layout::new(block, shift);
    if options.simple_front_end {
        let width = u32::from(machine.issue_width);
        return Supply::in_bulk(&layout, width.div_ceil(layout.uops), Source::Ideal, width);
    }
    let cache = UopCache::fill(machine, &layout, block.repeat);
    if block.repeat == Repeat::Loop
        && let Some(copies) = loop_buffer::copies(machine, &layout, &cache)
    {
        return Supply::in_bulk(&layout, copies, Source::LoopBuffer, 0);
    }
    let predecoder =
        (machine.predecode_width > 0 && ideal != Ideal::Predecoder).then(Predecoder::default);
    let front_end = FrontEnd {
        machine,
        layout: &layout,
        cache,
        predecoder,
        ideal,
        taken_branch_bubble: taken_branch_bubble(machine, &layout, block.repeat),
        next: Cursor::default(),
        cycles: Vec::with_capacity(64),
    };
    front_end.run()
}

/// The cycles that a taken branch costs, by the level of the target buffer that the code fits.
fn taken_branch_bubble(machine: &Machine, layout: &Layout, repeat: Repeat) -> u16 {
    let jumps = || layout.instructions.iter().filter(|instruction| instruction.jumps).count();
    let overflows =
        |&&(targets, _): &&(u16, u16)| repeat == Repeat::Unrolled || jumps() > targets.into();
    let level = machine.branch_target_levels.iter().rfind(overflows);
    level.map_or(machine.taken_branch_bubble, |&(_, bubble)| bubble)
}

/// All that the front end's coming cycles depend on.
#[derive(PartialEq)]
struct State {
    next: usize,
    alignment: u64,
    taken_from_line: u16,
    predecoder: Option<Predecoder>,
}

struct FrontEnd<'a> {
    machine: &'a Machine,
    layout: &'a Layout,
    cache: UopCache,
    predecoder: Option<Predecoder>,
    ideal: Ideal,
    taken_branch_bubble: u16,
    /// The next instruction to deliver.
    next: Cursor,
    cycles: Vec<Delivery>,
}

impl FrontEnd<'_> {
    fn run(mut self) -> Supply {
        let mut seen: Vec<(State, usize, u64)> = Vec::new();
        loop {
            let iteration = self.next.iteration;
            while self.next.iteration == iteration {
                if self.cache.holds(self.next.index) {
                    self.read_uop_cache();
                } else {
                    self.decode();
                }
            }
            let state = self.state();
            if let Some(&(_, repeat_from, earlier)) =
                seen.iter().find(|(other, ..)| *other == state)
            {
                let burst = self.machine.uop_cache_width.max(self.machine.decoders);
                return Supply {
                    cycles: self.cycles,
                    repeat_from,
                    iterations: self.next.iteration - earlier,
                    runs_up_to: self.machine.uop_queue.saturating_sub(burst).into(),
                };
            }
            seen.push((state, self.cycles.len(), self.next.iteration));
        }
    }

    fn state(&self) -> State {
        let address = self.layout.address(self.next);
        let fetch = u64::from(self.machine.fetch_bytes);
        let predecoder = self.predecoder.as_ref().map(|it| it.relative_to(address / fetch));
        State {
            next: self.next.index,
            alignment: address % fetch,
            taken_from_line: self.cache.taken_from_line,
            predecoder,
        }
    }
}

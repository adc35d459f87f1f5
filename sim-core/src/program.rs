//! A block prepared for the back end: flat arrays that a cycle only indexes.

use std::ops::Range;

use crate::alignment::{self, Commits, Pattern};
use crate::back_end::Buffer;
use crate::graph::Graph;
use crate::grouping::{Limits, Tally};
use crate::{
    Block, Branch, Fusion, Instruction, Lift, Machine, MoveElimination, PortSet, Reg, RegClass,
    Repeat, UopId, UopKind, Via, forwarding,
};

/// A wait for the uop that is `back` places earlier in the stream of all iterations.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wait {
    pub back: u32,
    pub latency: i32,
}

/// How a uop gets executed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Execution {
    /// By the renamer.
    Rename,
    /// On one of its ports.
    Port,
    /// By the renamer if an elimination slot is free, else on one of its ports.
    Move { from: Reg, to: Reg },
    /// As on a port that is never busy.
    Unhindered,
}

/// An unfused uop.
#[derive(Clone, Debug)]
pub(crate) struct Prepared {
    pub id: UopId,
    pub execution: Execution,
    pub ports: PortSet,
    /// What it waits for before it starts.
    pub waits: Range<u32>,
    /// The end of the waits that follow those: stores that hold up its result but not its port.
    pub stores_end: u32,
    /// The latency of its last result, and of its first.
    pub latency: u8,
    pub first_result: u8,
    /// The part of its consumers' waits that vanishes when it is an eliminated move.
    pub move_latency: u8,
    pub divider_cycles: u8,
    /// How long it holds its port beyond the first cycle.
    pub extra_quarters: u16,
    /// When it is a load that crosses a line.
    pub splits: Pattern,
    /// Whether one of its results is a general register.
    pub writes_integer: bool,
    /// The general and vector registers that it overwrites, a bit each.
    pub overwrites: u128,
}

/// A uop as the renamer and the reorder buffer count it.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub uops: Range<u32>,
    /// How many slots, from this one on, must issue in one cycle.
    pub group: u16,
    /// Whether it must be the first of its cycle, and whether the last.
    pub starts_group: bool,
    pub ends_group: bool,
    pub starts_fetch_block: bool,
    /// What it counts toward the limits of a group, with the slots that must issue with it.
    pub tally: Tally,
    /// Whether it finishes an entry of the uop queue.
    pub leaves_queue: bool,
    /// The entries that it takes of each [`Buffer`].
    pub takes: [u8; Buffer::COUNT],
    /// For a store that can only commit beside one in its own cache line: whether the last one is.
    pub in_line_of_last_store: Option<bool>,
    /// On a core that writes stores in blocks, for each phase, the cycles that its stores take.
    pub commits: Option<Box<[u8]>>,
}

pub(crate) struct Program {
    pub uops: Vec<Prepared>,
    pub slots: Vec<Slot>,
    pub waits: Vec<Wait>,
    /// The iterations after which every [`Pattern`] repeats; a power of two.
    pub period: u32,
}

impl Program {
    pub fn new(machine: &Machine, block: &Block, graph: &Graph, lift: Option<&Lift>) -> Self {
        let count = graph.uops.len();
        let mut program = Self {
            uops: Vec::with_capacity(count),
            slots: Vec::with_capacity(count),
            waits: Vec::with_capacity(graph.edges.len()),
            period: 1,
        };
        let paced =
            if lift == Some(&Lift::Divider) { Vec::new() } else { repeat_distances(block, graph) };
        let mut paced = paced.into_iter().peekable();
        let mut edges = graph.edges.as_slice();
        for (&(id, uop), number) in graph.uops.iter().zip(0..) {
            let first_wait = program.waits.len() as u32;
            program.waits.extend(paced.next_if(|&(to, _)| to == number).map(|(_, wait)| wait));
            let mut registers_end = program.waits.len() as u32;
            while let Some((edge, rest)) = edges.split_first().filter(|(edge, _)| edge.to == number)
            {
                let back = u32::from(edge.distance) * count as u32 + edge.to - edge.from;
                program.waits.push(Wait { back, latency: edge.latency.into() });
                registers_end += u32::from(matches!(edge.via, Via::Register(_)));
                edges = rest;
            }
            let elimination = machine.elimination_of(uop);
            let execution = match (elimination, uop.inputs.first(), uop.outputs.first()) {
                _ if uop.ports.is_empty() || elimination == MoveElimination::On => {
                    Execution::Rename
                }
                _ if matches!(lift, Some(Lift::Ports(set)) if uop.ports.is_subset(*set))
                    && elimination == MoveElimination::Off
                    && uop.divider_cycles == 0 =>
                {
                    Execution::Unhindered
                }
                (MoveElimination::Off, ..) => Execution::Port,
                (_, Some(from), Some(to)) => Execution::Move { from: from.reg, to: to.reg },
                _ => Execution::Port,
            };
            let bits = uop.outputs.iter().filter_map(|out| 1_u128.checked_shl(out.reg.0.into()));
            program.uops.push(Prepared {
                id,
                execution,
                ports: uop.ports,
                waits: first_wait..registers_end,
                stores_end: program.waits.len() as u32,
                latency: uop.latency(),
                first_result: uop.outputs.iter().map(|it| it.latency).min().unwrap_or(0),
                move_latency: if elimination == MoveElimination::Off { 0 } else { uop.latency() },
                divider_cycles: if lift == Some(&Lift::Divider) { 0 } else { uop.divider_cycles },
                extra_quarters: 4 * u16::from(uop.extra_port_cycles)
                    + u16::from(uop.extra_port_quarters),
                splits: Pattern::default(),
                writes_integer: uop.outputs.iter().any(|o| o.reg.class() == RegClass::Integer),
                overwrites: bits.fold(0, |all, bit| all | bit),
            });
            program.add_to_slot(uop, id, elimination);
        }
        if let Some(limits) = Limits::of(machine) {
            for slot in &mut program.slots {
                let uops = &graph.uops[slot.uops.start as usize..slot.uops.end as usize];
                uops.iter().for_each(|(_, uop)| slot.tally.add(limits.tally(uop)));
            }
        }
        if machine.issues_whole_instructions {
            program.keep_instructions_whole(block);
        }
        if machine.stores_pair_within_line {
            program.pair_stores(graph);
        }
        program.align_accesses(machine, graph);
        program
    }

    fn add_to_slot(&mut self, uop: &crate::Uop, id: UopId, elimination: MoveElimination) {
        let number = self.uops.len() as u32 - 1;
        let fusion = if self.slots.is_empty() { Fusion::Separate } else { uop.fusion };
        debug_assert!(id.uop > 0 || fusion == Fusion::Separate, "fusion is within an instruction");
        if fusion != Fusion::Fused {
            let mut leaves_queue = !uop.is_inserted();
            if let (Fusion::Unlaminated, Some(first_half)) = (fusion, self.slots.last_mut()) {
                first_half.group += 1;
                leaves_queue = std::mem::take(&mut first_half.leaves_queue);
            }
            self.slots.push(Slot {
                uops: number..number,
                group: 1,
                starts_group: uop.kind == UopKind::Merge,
                ends_group: uop.kind == UopKind::Merge,
                starts_fetch_block: false,
                tally: Tally::default(),
                leaves_queue,
                takes: [0; Buffer::COUNT],
                in_line_of_last_store: None,
                commits: None,
            });
        }
        let Some(slot) = self.slots.last_mut() else { return };
        slot.uops.end += 1;
        let mut take = |buffer: Buffer| {
            slot.takes[buffer as usize] = slot.takes[buffer as usize].saturating_add(1);
        };
        match uop.kind {
            UopKind::Load(_) => take(Buffer::Loads),
            UopKind::StoreData(_) => take(Buffer::Stores),
            _ => {}
        }
        if !uop.ports.is_empty() && elimination == MoveElimination::Off {
            for output in &uop.outputs {
                match output.reg.class() {
                    RegClass::Integer => take(Buffer::IntegerRegisters),
                    RegClass::Vector => take(Buffer::VectorRegisters),
                    RegClass::Other | RegClass::Temporary => {}
                }
            }
        }
    }

    fn keep_instructions_whole(&mut self, block: &Block) {
        let instruction = |slot: &Slot| self.uops[slot.uops.start as usize].id.instruction as usize;
        for slots in self.slots.chunk_by_mut(|a, b| instruction(a) == instruction(b)) {
            if block.instructions[instruction(&slots[0])].decoding.microcode_uops > 0 {
                slots.iter_mut().for_each(|slot| slot.tally = Tally::default());
                slots[0].starts_group = true;
                slots[slots.len() - 1].ends_group = true;
            } else if let [first, second] = slots {
                first.group = 2;
                first.tally.add(std::mem::take(&mut second.tally));
            }
        }
    }

    /// Marks the fetch blocks of the code, moved up by `shift` bytes, and returns each slot's marks.
    /// Nothing else here depends on where the code lies.
    pub fn place(&mut self, machine: &Machine, block: &Block, shift: u64) -> Vec<[bool; 2]> {
        let mut marks = Vec::new();
        if machine.issue_fetch_blocks == 0 || block.repeat == Repeat::Unrolled {
            return marks;
        }
        let window =
            |address: u64| address.wrapping_add(shift) / u64::from(machine.uop_cache_window);
        let end =
            |it: &Instruction| window(it.address.wrapping_add(it.length.into()).wrapping_sub(1));
        // A slot's instruction, and the branch that is fused into that or else it again.
        let pair = |slot: &Slot| {
            let number = self.uops[slot.uops.start as usize].id.instruction as usize;
            let fused = block.instructions.get(number + 1).filter(|it| it.fused_with_previous);
            (&block.instructions[number], fused.unwrap_or(&block.instructions[number]))
        };
        let Some((_, mut before)) = self.slots.last().map(pair) else { return marks };
        for slot in self.slots.iter_mut().filter(|it| self.uops[it.uops.start as usize].id.uop == 0)
        {
            let (first, last) = pair(slot);
            slot.starts_fetch_block =
                before.branch == Branch::Taken || end(before) != window(first.address);
            let reaches_into_next = end(last) != window(first.address);
            slot.tally
                .set_fetch_blocks(u8::from(slot.starts_fetch_block) + u8::from(reaches_into_next));
            marks.push([slot.starts_fetch_block, reaches_into_next]);
            before = last;
        }
        marks
    }

    fn pair_stores(&mut self, graph: &Graph) {
        for (store, same_line) in forwarding::stores_in_same_line(&graph.visits) {
            if let Some(uop) = graph.find(store.instruction, UopKind::StoreData(store.index)) {
                let slot = self.slots.partition_point(|slot| slot.uops.end <= uop);
                self.slots[slot].in_line_of_last_store = Some(same_line);
            }
        }
    }

    fn align_accesses(&mut self, machine: &Machine, graph: &Graph) {
        let loads = graph.visits.iter().filter(|visit| !visit.access.is_store);
        for load in loads.filter(|_| machine.load_split_bytes > 0) {
            let splits = alignment::split_load(machine, load);
            if let Some(uop) = graph.find(load.instruction, UopKind::Load(load.index))
                && splits != Pattern::default()
            {
                self.uops[uop as usize].splits = splits;
                self.period = self.period.max(alignment::period(load));
            }
        }
        let Some(commits) = Commits::new(machine, &graph.visits) else { return };
        self.period = self.period.max(commits.period);
        let stores = graph.visits.iter().filter(|visit| visit.access.is_store);
        let count = commits.cycles.len() / commits.period as usize;
        for (number, store) in stores.enumerate() {
            if let Some(uop) = graph.find(store.instruction, UopKind::StoreData(store.index)) {
                let slot = self.slots.partition_point(|slot| slot.uops.end <= uop);
                let by_phase = commits.cycles[number..].iter().step_by(count);
                self.slots[slot].commits = Some(by_phase.copied().collect());
            }
        }
    }

    #[inline(always)]
    pub fn uops_of(&self, slot: &Slot) -> &[Prepared] {
        &self.uops[slot.uops.start as usize..slot.uops.end as usize]
    }

    /// How many uops back the furthest wait reaches.
    pub fn reach(&self) -> usize {
        self.waits.iter().map(|wait| wait.back as usize).max().unwrap_or(0)
    }
}

/// Makes the first uop of each instruction with a repeat distance wait for the one before.
fn repeat_distances(block: &Block, graph: &Graph) -> Vec<(u32, Wait)> {
    let paced: Vec<(u32, u16)> = (graph.uops.iter().zip(0..))
        .filter(|((id, _), _)| id.uop == 0)
        .map(|((id, _), number)| {
            (number, block.instructions[id.instruction as usize].repeat_distance)
        })
        .filter(|&(_, distance)| distance > 0)
        .collect();
    let before = paced.last().into_iter().chain(&paced);
    let waits = paced.iter().zip(before).map(|(&(to, _), &(from, distance))| {
        let back = if from < to { to - from } else { graph.uops.len() as u32 + to - from };
        (to, Wait { back, latency: distance.into() })
    });
    waits.collect()
}

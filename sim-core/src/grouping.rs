//! Which slots can issue in one cycle.
//!
//! A group ends at the issue width, or before a slot that would take one kind of uop past its limit.
//! Each limit is a byte of one integer, which starts that far below its top bit, so that a slot is
//! checked against all of them with one addition.

use crate::program::Slot;
use crate::{Machine, MoveElimination, PortSet, RegClass, Uop};

/// The bytes of a [`Tally`]: the fetch blocks that are entered, the renamer's own moves of general
/// and of vector registers, and then the machine's issue limits.
const BLOCKS: usize = 0;
const INTEGER_MOVES: usize = 1;
const VECTOR_MOVES: usize = 2;
const KINDS: usize = 3;
/// The most entries of [`Machine::issue_limits`].
pub(crate) const MAX_ISSUE_LIMITS: usize = size_of::<u128>() - KINDS;
const TOP_BITS: u128 = u128::from_le_bytes([0x80; 16]);
/// Two counts of at most this can be added to a byte below its top bit without a carry.
const MAX_COUNT: u8 = 64;

/// How many uops count toward each limit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally([u8; 16]);

impl Tally {
    pub fn set_fetch_blocks(&mut self, entered: u8) {
        self.0[BLOCKS] = entered;
    }

    pub fn add(&mut self, other: Self) {
        self.0 = std::array::from_fn(|limit| (self.0[limit] + other.0[limit]).min(MAX_COUNT));
    }
}

/// A machine's limits on one group.
pub(crate) struct Limits<'a> {
    machine: &'a Machine,
    /// For each issue limit, the ports of the uops that count, and of those among them that don't.
    kinds: Vec<(PortSet, PortSet)>,
}

impl<'a> Limits<'a> {
    /// `None` if the width is the only limit.
    pub fn of(machine: &'a Machine) -> Option<Self> {
        let ports = |label: &str| machine.port_set(label).unwrap_or_default();
        let kinds = machine.issue_limits.iter().map(|it| (ports(&it.ports), ports(&it.except)));
        (!machine.issue_limits.is_empty()
            || machine.issue_fetch_blocks > 0
            || machine.moves_per_cycle.iter().any(|&moves| moves < machine.issue_width))
        .then(|| Self { machine, kinds: kinds.collect() })
    }

    pub fn tally(&self, uop: &Uop) -> Tally {
        let mut counts = [0; 16];
        let is_eliminated = self.machine.elimination_of(uop) == MoveElimination::On;
        if is_eliminated || uop.ports.is_empty() {
            let class = uop.outputs.first().filter(|_| !uop.inputs.is_empty());
            let class = class.map(|output| output.reg.class());
            counts[INTEGER_MOVES] = u8::from(class == Some(RegClass::Integer));
            counts[VECTOR_MOVES] = u8::from(class == Some(RegClass::Vector));
        } else {
            for (count, &(ports, except)) in counts[KINDS..].iter_mut().zip(&self.kinds) {
                *count = u8::from(uop.ports.is_subset(ports) && !uop.ports.is_subset(except));
            }
        }
        Tally(counts)
    }
}

/// The slots of one cycle so far.
#[derive(Clone, Copy)]
pub(crate) struct Group {
    /// How many they are.
    pub size: u16,
    width: u16,
    counts: u128,
}

impl Group {
    /// An ideal front end has no fetch blocks.
    pub fn empty(machine: &Machine, ideal_front_end: bool) -> Self {
        let blocks = if ideal_front_end { 0 } else { machine.issue_fetch_blocks };
        let mut limits = [u16::MAX; 16];
        limits[BLOCKS] = blocks.wrapping_sub(1);
        [limits[INTEGER_MOVES], limits[VECTOR_MOVES]] = machine.moves_per_cycle;
        for (limit, kind) in limits[KINDS..].iter_mut().zip(&machine.issue_limits) {
            *limit = kind.count;
        }
        let counts = limits.map(|limit| 0x7f - limit.min(0x7f) as u8);
        Self { size: 0, width: machine.issue_width, counts: u128::from_le_bytes(counts) }
    }

    /// An empty group takes any slot, so that every run goes on.
    #[inline(always)]
    pub fn has_room_for(&self, slot: &Slot) -> bool {
        self.size == 0
            || !slot.starts_group
                && self.size + slot.group <= self.width
                && (self.counts + u128::from_le_bytes(slot.tally.0)) & TOP_BITS == 0
    }

    #[inline(always)]
    pub fn add(&mut self, slot: &Slot) {
        // The block that a group begins in is free.
        let free = u128::from(slot.starts_fetch_block && self.size == 0) << (8 * BLOCKS);
        self.counts += u128::from_le_bytes(slot.tally.0) - free;
        self.size += 1;
    }
}

/// The cycles that an iteration's groups take when nothing else holds them up. Filling each group
/// as far as it goes is never slower than ending one early, so no run can beat this.
pub(crate) fn cycles(empty: Group, slots: &[Slot]) -> f64 {
    let mut began_at = vec![None; slots.len()];
    let (mut issued, mut cycles) = (0, 0);
    loop {
        if let Some((earlier, then)) = began_at[issued % slots.len()].replace((issued, cycles)) {
            return f64::from(cycles - then) * slots.len() as f64 / (issued - earlier) as f64;
        }
        let mut group = empty;
        while let Some(slot) =
            Some(&slots[issued % slots.len()]).filter(|it| group.has_room_for(it))
        {
            group.add(slot);
            issued += 1;
            if slot.ends_group {
                break;
            }
        }
        cycles += 1;
    }
}

//! How the values that a loop's branches test change from one iteration to the next.

use std::collections::HashMap;

use itertools::Itertools;
use mca_models::{Flow, Operation};
use mca_sim::{Affine, Effects, Reg, RegClass, Value};

use crate::cfg::body::Body;
use crate::cfg::facts::RESULT_REGISTERS;
use crate::cfg::graph::Graph;
use crate::cfg::loops::Cycle;

/// Passes over a loop. Each hands values on by one more iteration.
const PASSES: usize = 3;
/// The variables in memory that are followed like registers.
const MAX_VARIABLES: usize = 256;
const REGISTERS: usize = 256;
const POINTER_BYTES: u16 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variation {
    #[default]
    Fixed,
    /// A counter or a position, which moves by additions.
    Stepping,
    /// By other arithmetic, as a number that loses a digit each time.
    Computed,
    /// With what the loop loads, or gets from a call.
    Data,
}

/// What is known of a value in a loop.
#[derive(Clone, Copy, Debug, Default)]
pub struct Kind {
    pub variation: Variation,
    /// Whether the contents of this iteration's data go into it, and not only pointers and lengths.
    pub is_decoded: bool,
    /// Whether it moves by an amount that changes, as the position of a loop over chunks or tokens.
    pub is_uneven: bool,
}

impl Kind {
    const STEPPING: Self =
        Self { variation: Variation::Stepping, is_decoded: false, is_uneven: false };
    const DATA: Self = Self { variation: Variation::Data, ..Self::STEPPING };

    fn join(self, other: Self) -> Self {
        Self {
            variation: self.variation.max(other.variation),
            is_decoded: self.is_decoded || other.is_decoded,
            is_uneven: self.is_uneven || other.is_uneven,
        }
    }
}

/// What decides the last op of each of a loop's blocks, in the order of [`Cycle::blocks`].
/// `changes` are the registers that the loop writes.
pub(super) fn of_branches(
    body: &Body,
    graph: &Graph,
    effects: &[Effects],
    cycle: &Cycle,
    changes: &[Reg],
) -> Vec<Kind> {
    let stack = body.code.image.isa.stack_pointer();
    let is_variable = |at: &Affine| {
        at.index.is_none() && at.base.is_none_or(|base| base == stack || !changes.contains(&base))
    };
    let stores = graph.ops(&cycle.blocks).flat_map(|op| &effects[op].accesses);
    let stored = stores.filter(|it| it.is_store).filter_map(|it| it.address).filter(is_variable);
    let variables: HashMap<_, _> = stored.unique().take(MAX_VARIABLES).zip(REGISTERS..).collect();

    let mut first = Values(vec![Kind::STEPPING; REGISTERS + variables.len()]);
    first.0[..REGISTERS].fill(Kind::default());
    changes.iter().filter(|&&reg| reg != stack).for_each(|&reg| first.set(reg, Kind::STEPPING));
    let place = |block: &usize| cycle.blocks.binary_search(block).ok();
    let order = graph.postorder(cycle.headers[0], |block| cycle.contains(block));
    let mut at_start = vec![None; cycle.blocks.len()];
    cycle.headers.iter().filter_map(place).for_each(|at| at_start[at] = Some(first.clone()));

    let mut deciders = vec![Kind::default(); cycle.blocks.len()];
    for block in std::iter::repeat_n(order.iter().rev(), PASSES).flatten() {
        let Some((at, mut values)) = place(block).and_then(|at| Some((at, at_start[at].clone()?)))
        else {
            continue;
        };
        if cycle.headers.binary_search(block).is_ok() {
            values.0.iter_mut().for_each(|kind| kind.is_decoded = false);
        }
        for op in graph.blocks[*block].ops.clone() {
            deciders[at] = values.step(body, op, &effects[op], &variables);
        }
        for next in graph.blocks[*block].successors.iter().filter_map(place) {
            let known = at_start[next].get_or_insert_with(|| values.clone());
            known.0.iter_mut().zip(&values.0).for_each(|(known, &new)| *known = known.join(new));
        }
    }
    deciders
}

/// The registers, and then the variables.
#[derive(Clone)]
struct Values(Vec<Kind>);

impl Values {
    fn get(&self, reg: Reg) -> Kind {
        self.0[usize::from(reg.0)]
    }

    fn set(&mut self, reg: Reg, kind: Kind) {
        self.0[usize::from(reg.0)] = kind;
    }

    fn sum(&self, sum: Affine) -> Kind {
        let terms = sum.base.into_iter().chain(sum.index.map(|it| it.0)).map(|reg| self.get(reg));
        let all = terms.clone().fold(Kind::default(), Kind::join);
        let moving = terms.clone().filter(|it| it.variation != Variation::Fixed);
        let is_uneven = all.is_uneven || moving.count() > 1;
        // A position stays one, however far the data moves it.
        match terms.map(|it| it.variation).contains(&Variation::Stepping) {
            true => Kind { variation: Variation::Stepping, is_uneven, ..all },
            false => all,
        }
    }

    /// Gives the kind of the op's inputs.
    fn step(
        &mut self,
        body: &Body,
        op: usize,
        effects: &Effects,
        variables: &HashMap<Affine, usize>,
    ) -> Kind {
        use Variation::{Computed, Data, Fixed, Stepping};
        let op = &body.ops[op];
        let variable = |address: Option<Affine>| variables.get(&address?).copied();
        let loaded = effects.accesses.iter().filter(|it| !it.is_store).map(|access| {
            match (variable(access.address), access.address.map(|at| self.sum(at).variation)) {
                (Some(at), _) => self.0[at],
                (None, Some(Fixed)) => Kind::default(),
                _ => Kind { is_decoded: access.size != POINTER_BYTES, ..Kind::DATA },
            }
        });
        let inputs = effects
            .reads
            .iter()
            .map(|&reg| self.get(reg))
            .chain(loaded)
            .fold(Kind::default(), Kind::join);
        let keeps_kind = op.instruction.is_select()
            || matches!(
                op.instruction.operation(),
                Operation::Move | Operation::Compare | Operation::IntegerAdd
            );
        let moving = effects.reads.iter().filter(|&&reg| self.get(reg).variation != Fixed);
        let mixes = moving.count() + effects.accesses.len() > 1;
        let result = match inputs.variation {
            Stepping if !keeps_kind => Kind { variation: Computed, ..inputs },
            Stepping if op.instruction.is_select() => Kind { is_uneven: true, ..inputs },
            // A length is masked to leave a remainder, and scaled.
            Data if !keeps_kind && mixes => Kind { is_decoded: true, ..inputs },
            _ => inputs,
        };
        let written = effects.writes.iter().map(|&(reg, value)| match value {
            Value::Affine(sum) => (reg, self.sum(sum)),
            _ if reg.class() == RegClass::Other => (reg, inputs),
            _ => (reg, result),
        });
        let stack = op.instruction.isa().stack_pointer();
        for (reg, kind) in written.filter(|it| it.0 != stack).collect_vec() {
            self.set(reg, kind);
        }
        for access in effects.accesses.iter().filter(|it| it.is_store) {
            variable(access.address).into_iter().for_each(|at| self.0[at] = result);
        }
        if matches!(op.flow, Flow::Call(_)) {
            RESULT_REGISTERS.into_iter().for_each(|reg| self.set(reg, Kind::DATA));
        }
        inputs
    }
}

//! Finds registers and memory with which a loop runs, unchanged, a chosen number of times.
//!
//! Each thing that must hold is a goal with an input of its own to steer: the last iteration ends
//! the loop, and each array lies in its own buffer. The inputs left over are then tried, one by
//! one, on each branch that goes the wrong way.

use std::collections::BTreeSet;

use super::Error;
use super::arrays::{NUDGE, Observations, Roles, required_alignment};
use super::emulator::{Emulator, Inputs, Position, REGISTERS, Slot};
use super::layout::{ARRAYS, LINE, PAGE, POINTEE};
use super::path::Path;

/// What memory can be filled with, in the order of trying.
pub(super) const FILLS: [(u64, &str); 6] = [
    (0, "zeroed memory"),
    (0x0101_0101_0101_0101, "memory filled with 0x01"),
    (1, "memory filled with 64-bit ones"),
    (0x6161_6161_6161_6161, "memory filled with the letter a"),
    (u64::MAX, "memory filled with 0xff"),
    (POINTEE, "memory filled with one pointer"),
];

/// The smallest L1 cache of the CPUs that are modelled has 64 sets of 8 lines.
const SETS: u64 = 64;
const MAX_LINES_IN_SET: usize = 7;
const MAX_LINES: u64 = 320;
/// The longest run, in iterations and in instructions. Longer bursts can meet a power throttle.
const MAX_ITERATIONS: u64 = 240;
const MAX_INSTRUCTIONS: u64 = 24_000;
const MIN_ITERATIONS: u64 = 3;
/// A bound that no index reaches.
const FAR: i64 = 1 << 30;
/// The most branches that are set right, and the most exits that are tried.
const MAX_REPAIRS: usize = 48;
const MAX_EXITS: usize = 6;

/// How to start one run.
#[derive(Clone, Debug)]
pub(super) struct Start {
    pub iterations: u64,
    pub registers: [u64; REGISTERS],
    pub slots: Vec<Slot>,
}

/// Three runs of a loop that differ only in length.
#[derive(Clone, Debug)]
pub(super) struct Plan {
    /// The shortest first.
    pub starts: [Start; 3],
    /// The branch that ends each run.
    pub exit: usize,
    pub fill: u64,
    pub arrays: usize,
    /// The cache lines that the runs touch.
    pub lines: BTreeSet<u64>,
}

#[derive(Clone, Copy)]
enum Goal {
    /// In the last iteration the exit branch sees this many strides past zero.
    End { strides: i64 },
    /// The step's first access is to this line, or the next. The pointer stays a multiple of the
    /// line size, unless the instruction needs an alignment that this does not give.
    Place { step: usize, address: i64 },
}

#[derive(Clone)]
struct Solver<'a> {
    path: &'a Path,
    roles: &'a Roles,
    exit: usize,
    iterations: u64,
    inputs: Inputs,
    /// Each with the input that it steers.
    goals: Vec<(Goal, usize)>,
}

/// Plans the runs of `path` on memory that holds `fill`.
pub(super) fn plan(path: &Path, fill: u64) -> Result<Plan, Error> {
    let roles = Roles::of(path, fill);
    let mut furthest = Position { iteration: 0, step: 0 };
    let mut too_large = false;
    for exit in path.exits().take(MAX_EXITS) {
        let inputs = Inputs { values: vec![None; REGISTERS + path.steps.len()], fill };
        let mut blank =
            Solver { path, roles: &roles, exit, iterations: 0, inputs, goals: Vec::new() };
        blank.choose_strides();
        let mut enders = roles.movers(exit);
        enders.sort_by_key(|&(input, _)| (roles.reach(input), !blank.is_invariant(input)));
        enders.retain(|&(input, _)| blank.inputs.values[input].is_none());
        blank.iterations = blank.most_iterations();
        // A constant bound, or the cache, may allow only a short run.
        while blank.iterations >= MIN_ITERATIONS {
            for (&(ender, _), strides) in itertools::iproduct!(enders.iter().take(2), [0, 1]) {
                let mut solver = blank.clone();
                solver.goals.push((Goal::End { strides }, ender));
                solver.place_arrays();
                match solver.repair().map(|()| solver.plan()) {
                    Ok(Some(plan)) if fits_cache(&plan.lines) => return Ok(plan),
                    Ok(plan) => too_large |= plan.is_some(),
                    Err(stop) => furthest = furthest.max(stop),
                }
            }
            if furthest.iteration == 0 && !too_large && blank.iterations <= MAX_ITERATIONS / 4 {
                break;
            }
            blank.iterations = blank.iterations / 6 * 3;
        }
    }
    if too_large {
        return Err(Error::Footprint);
    }
    Err(Error::NoData { instruction: path.steps[furthest.step].text.clone() })
}

fn fits_cache(lines: &BTreeSet<u64>) -> bool {
    let in_set = |set| lines.iter().filter(|&line| line % SETS == set).count();
    (0..SETS).all(|set| in_set(set) <= MAX_LINES_IN_SET)
}

impl Solver<'_> {
    fn observe(&self) -> Observations {
        Observations::of(self.path, &self.inputs)
    }

    fn is_invariant(&self, input: usize) -> bool {
        input >= REGISTERS || self.path.steps.iter().all(|step| step.writes >> input & 1 == 0)
    }

    fn is_free(&self, input: usize) -> bool {
        self.goals.iter().all(|&(_, steered)| steered != input)
    }

    /// The change of `input` that adds `wanted` to `value`, if the one is linear in the other.
    fn change(
        &self,
        input: usize,
        wanted: i64,
        value: impl Fn(&Observations) -> i64,
    ) -> Option<i64> {
        let nudged = Observations::of(self.path, &self.inputs.moved(input, NUDGE));
        let slope = value(&nudged).wrapping_sub(value(&self.observe()));
        Some((i128::from(wanted) * i128::from(NUDGE)).checked_div(slope.into())? as i64)
    }

    /// A stride that is held in a register would be zero. Makes it step over whole lines for an
    /// array, and by one for the counter.
    fn choose_strides(&mut self) {
        let arrays = self.roles.arrays.iter().map(|array| (array.steps[0], Some(&array.steps)));
        for (step, accesses) in arrays.chain([(self.exit, None)]) {
            let seen = self.observe();
            let mut movers = self.roles.stride_movers(step).into_iter();
            let mover = movers.find(|&(input, change)| {
                change % NUDGE == 0
                    && self.is_invariant(input)
                    && input != REGISTERS + step
                    && self.inputs.values[input].is_none()
            });
            let Some((input, change)) = mover.filter(|_| seen.stride(step) == 0) else { continue };
            let value = accesses.map_or(1, |steps| {
                let (low, high) = self.extent(&seen, steps, 1);
                let lines = high.abs_diff(low).min(PAGE).div_ceil(LINE) | 1;
                (lines * LINE).div_ceil(change.unsigned_abs() / NUDGE as u64)
            });
            self.inputs.values[input] = Some(value);
        }
    }

    /// The bytes that some accesses cover in so many iterations, from the first one's address.
    fn extent(&self, seen: &Observations, steps: &[usize], iterations: u64) -> (i64, i64) {
        itertools::iproduct!(steps, [0, iterations - 1]).fold(
            (0, 0),
            |(low, high), (&step, iteration)| {
                let offset =
                    seen.at(Position { iteration, step }).wrapping_sub(seen.first(steps[0]));
                let offset = offset.clamp(-FAR, FAR);
                let size = self.path.steps[step].memory[0].memory_size().size() as i64;
                (low.min(offset), high.max(offset + size))
            },
        )
    }

    /// As many as the cache is likely to hold, and a multiple of three.
    fn most_iterations(&self) -> u64 {
        let seen = self.observe();
        let bytes = self.roles.arrays.iter().map(|array| {
            seen.stride(array.steps[0]).unsigned_abs().min(LINE * array.steps.len() as u64)
        });
        let most = (MAX_LINES * LINE / bytes.sum::<u64>().max(1))
            .min(MAX_INSTRUCTIONS / self.path.steps.len() as u64)
            .clamp(MIN_ITERATIONS, MAX_ITERATIONS);
        // Runs of whole multiples of 16 iterations end at the same place in their lines.
        if most >= 96 { most / 48 * 48 } else { most / 3 * 3 }
    }

    /// Gives each array a buffer, if an input is left to point at it.
    fn place_arrays(&mut self) {
        let seen = self.observe();
        let mut next = ARRAYS as i64;
        // A load waits for a recent store whose address has the same low 12 bits, so the arrays start
        // as far apart in those as they can. That also spreads them over the cache's sets.
        let stagger = (SETS / self.roles.arrays.len().max(1) as u64).max(1) as i64 * LINE as i64;
        for array in &self.roles.arrays {
            let needs = |&&step: &&usize| required_alignment(&self.path.steps[step].iced);
            let step = *array.steps.iter().rev().max_by_key(needs).unwrap_or(&array.steps[0]);
            let (low, high) = self.extent(&seen, &array.steps, self.iterations);
            let offset = seen.first(step).wrapping_sub(seen.first(array.steps[0])).clamp(-FAR, FAR);
            let goal = Goal::Place { step, address: (next - low + offset) & -(LINE as i64) };
            let placed =
                array.pointers.iter().filter(|&&input| self.is_free(input)).find_map(|&input| {
                    let mut solver = self.clone();
                    solver.goals.push((goal, input));
                    solver.settle().then_some(solver)
                });
            if let Some(solver) = placed {
                *self = solver;
                let pages = ((high - low) as u64 + 2 * LINE).div_ceil(PAGE) + 1;
                next += (pages * PAGE) as i64 + stagger;
            }
        }
    }

    /// Steers each goal's input in turn, and tells whether all goals came to be met.
    fn settle(&mut self) -> bool {
        for _ in 0..self.goals.len() + 2 {
            let mut seen = self.observe();
            let mut met = true;
            for (goal, input) in self.goals.clone() {
                let Some(change) = self.correction(goal, input, &seen) else { return false };
                if change != 0 {
                    self.inputs = self.inputs.moved(input, change);
                    (seen, met) = (self.observe(), false);
                }
            }
            if met {
                return true;
            }
        }
        false
    }

    fn correction(&self, goal: Goal, input: usize, seen: &Observations) -> Option<i64> {
        match goal {
            Goal::End { strides } => {
                let value = |seen: &Observations| {
                    seen.at(self.end()).wrapping_sub(strides.wrapping_mul(seen.stride(self.exit)))
                };
                if value(seen) == 0 {
                    Some(0)
                } else {
                    self.change(input, value(seen).wrapping_neg(), value)
                }
            }
            Goal::Place { step, address } => {
                let alignment = required_alignment(&self.path.steps[step].iced);
                let now = seen.first(step);
                let lines = (address.wrapping_sub(now & -(LINE as i64)))
                    .wrapping_sub(now & (alignment - 1));
                if lines == 0 {
                    Some(0)
                } else {
                    self.change(input, lines, |seen| seen.first(step))
                }
            }
        }
    }

    fn end(&self) -> Position {
        Position { iteration: self.iterations - 1, step: self.exit }
    }

    /// Where the loop leaves its path, if that is not after its end.
    fn stop(&self) -> Option<Position> {
        Some(Emulator::new(&self.inputs).run(self.path, self.iterations))
            .filter(|&stop| stop <= self.end())
    }

    /// Changes free inputs until the loop stays on its path to its end, or tells where it does not.
    fn repair(&mut self) -> Result<(), Position> {
        let never_ends = Position { iteration: 0, step: self.exit };
        if !self.settle() {
            return Err(never_ends);
        }
        let mut stop = self.stop().ok_or(never_ends)?;
        for _ in 0..MAX_REPAIRS {
            if stop == self.end() {
                return Ok(());
            }
            (stop, *self) = self.best_change(stop).ok_or(stop)?;
        }
        Err(stop)
    }

    /// The change of one free input that gets the loop furthest past `stop`.
    fn best_change(&self, stop: Position) -> Option<(Position, Self)> {
        let now = self.observe().at(stop);
        let is_branch = self.path.steps[stop.step].exit().is_some();
        let mut best: Option<(Position, Self)> = None;
        for &input in self.roles.inputs.iter().filter(|&&input| self.is_free(input)) {
            let aimed = [-FAR, FAR, 0].into_iter().filter(|_| is_branch).map_while(|target| {
                self.change(input, target.wrapping_sub(now), |seen| seen.at(stop))
            });
            // Inputs that only show through a byte, a mask or a division are found by trial.
            for change in aimed.chain([1, 0x7f, -1]) {
                let mut solver = Self { inputs: self.inputs.moved(input, change), ..self.clone() };
                let Some(reached) = solver.settle().then(|| solver.stop()).flatten() else {
                    continue;
                };
                if reached == self.end() {
                    return Some((reached, solver));
                }
                if reached > best.as_ref().map_or(stop, |best| best.0) {
                    best = Some((reached, solver));
                }
            }
        }
        best
    }

    /// The solution, with shorter runs over the same buffers.
    fn plan(&self) -> Option<Plan> {
        let mut lines = BTreeSet::new();
        let [short, middle, long] = [1, 2, 3].map(|thirds| {
            let mut solver = Self { iterations: self.iterations / 3 * thirds, ..self.clone() };
            solver.repair().ok()?;
            let mut emulator = Emulator::new(&solver.inputs);
            emulator.run(self.path, solver.iterations);
            lines.extend(emulator.lines.keys());
            let registers = std::array::from_fn(|number| solver.inputs.values[number].unwrap_or(0));
            Some(Start { iterations: solver.iterations, registers, slots: emulator.slots })
        });
        let (fill, arrays) = (self.inputs.fill, self.goals.len() - 1);
        Some(Plan { starts: [short?, middle?, long?], exit: self.exit, fill, arrays, lines })
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;
    use crate::measure::Job;

    const RAX: usize = 0;
    const RCX: usize = 1;
    const RDX: usize = 2;
    const RSI: usize = 6;
    const RDI: usize = 7;

    fn plan_of(hex: &str) -> Result<Plan, Error> {
        let code = mca_models::Isa::X86_64.decode_all(&hex::decode(hex).unwrap(), 0).unwrap();
        plan(&Path::variants(&Job::of_block(&code, 0))?[0], 0)
    }

    #[test]
    fn sets_the_bound_and_gives_each_array_an_aligned_buffer() {
        // mov eax, [rsi+rcx*4]; mov [rdi+rcx*4], eax; inc rcx; cmp rcx, rdx; jne
        let plan = plan_of("8b048e89048f48ffc14839d175f2").unwrap();
        assert_eq!(plan.arrays, 2);
        for Start { iterations, registers, .. } in plan.starts {
            assert_eq!(registers[RDX] - registers[RCX], iterations);
            assert_eq!((registers[RSI] % LINE, registers[RDI] % LINE), (0, 0));
            assert!(registers[RSI].abs_diff(registers[RDI]) >= 4 * iterations);
        }
    }

    #[test]
    fn passes_a_bounds_check() {
        // cmp rcx, rsi; jae out; add al, [rdi+rcx]; inc rcx; dec rdx; jne
        let Start { iterations, registers, .. } =
            &plan_of("4839f1734002040f48ffc148ffca75f0").unwrap().starts[2];
        assert!(registers[RSI] >= registers[RCX] + iterations);
    }

    #[test]
    fn puts_a_spilled_pointer_in_memory() {
        // mov rax, [rsp+8]; mov [rax+rcx*8], rcx; inc rcx; cmp rcx, rdx; jne
        let start = &plan_of("488b44240848890cc848ffc14839d175ef").unwrap().starts[0];
        assert_eq!(start.slots[0].address, start.registers[4] + 8);
        assert!(start.slots[0].value >= ARRAYS);
    }

    #[test]
    fn moves_a_stride_and_a_divisor_off_zero() {
        // mov [rdi], al; add rdi, rsi; xor edx, edx; div rcx; dec rbx; jne
        let start = &plan_of("88074801f731d248f7f148ffcb75f1").unwrap().starts[0];
        assert_eq!((start.registers[RSI], start.registers[RAX]), (LINE, 0));
        assert_ne!(start.registers[RCX], 0);
    }

    #[test]
    fn names_the_branch_that_no_data_gets_past() {
        // cmp eax, eax; je out; dec rcx; jne
        let error = plan_of("39c0744048ffc975f7").unwrap_err();
        assert_eq!(error, Error::NoData { instruction: "je 0x44".into() });
    }
}

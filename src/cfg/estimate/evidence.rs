//! What is worked out about a function before its signs are read.

use itertools::Itertools;
use mca_sim::{Effects, Reg};

use super::bounds;
use super::contents::Contents;
use super::course::Course;
use super::outlook::Outlook;
use super::variation::{self, Kind};
use crate::cfg::body::Body;
use crate::cfg::facts;
use crate::cfg::graph::Graph;
use crate::cfg::loops::{Cycle, Forest};

/// Compilers align a loop to this, unless they know it to be cold or optimise for size.
const LOOP_ALIGNMENT: u64 = 16;

/// What the signs of a function's branches and loops are read from.
pub struct Evidence<'a> {
    pub(super) body: &'a Body,
    pub(super) graph: &'a Graph,
    pub(super) forest: &'a Forest,
    /// By op.
    pub(super) effects: Vec<Effects>,
    /// By block.
    pub(super) contents: Vec<Contents>,
    /// By block: what decides its branch, within its innermost loop.
    pub(super) deciders: Vec<Kind>,
    /// By loop.
    pub(super) courses: Vec<Course>,
    pub(super) outlook: Outlook,
    /// For each loop, the registers that it writes.
    pub(super) changes: Vec<Vec<Reg>>,
}

impl<'a> Evidence<'a> {
    pub fn of(body: &'a Body, graph: &'a Graph, forest: &'a Forest) -> Self {
        let effects = body.ops.iter().map(|op| op.instruction.effects()).collect_vec();
        let contents =
            (0..graph.blocks.len()).map(|it| Contents::of(body, graph, &effects, it)).collect_vec();
        let changes =
            forest.cycles.iter().map(|it| facts::changes(graph, &effects, it)).collect_vec();
        let is_aligned = |cycle: &Cycle| {
            let start = |&it: &usize| body.ops[graph.blocks[it].ops.start].instruction.address();
            cycle.blocks.iter().map(start).any(|it| it.is_multiple_of(LOOP_ALIGNMENT))
        };
        let aligns = 2 * forest.cycles.iter().filter(|it| is_aligned(it)).count() > changes.len();

        let mut deciders = vec![Kind::default(); graph.blocks.len()];
        let (mut kinds, mut courses) = (Vec::new(), Vec::new());
        // An inner loop comes later, and has the last word on its blocks.
        for (index, cycle) in forest.cycles.iter().enumerate() {
            kinds.push(variation::of_branches(body, graph, &effects, cycle, &changes[index]));
            let counter = bounds::counter(body, graph, forest, &changes, index);
            let course = Course::of(graph, forest, index, &contents, &kinds, counter);
            courses.push(Course { is_cold: aligns && !is_aligned(cycle), ..course });
            cycle.blocks.iter().zip(&kinds[index]).for_each(|(&it, &kind)| deciders[it] = kind);
        }
        let outlook = Outlook::of(graph, forest, &contents, &courses);
        Self { body, graph, forest, effects, contents, deciders, courses, outlook, changes }
    }
}

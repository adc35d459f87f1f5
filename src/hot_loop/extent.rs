//! What a call is, for code that is no function of its own.
//!
//! Inlined code has no call and no return. Its loops are those that its own branches leave, and one
//! call is one pass through the last block that every way into it goes through.

use std::ops::Range;

use anyhow::{Context, Result};
use itertools::Itertools;
use mca_models::Flow;
use petgraph::graph::NodeIndex;

use super::{Explorer, Heat, Shown, Target, listing};
use crate::object::Code;

/// Where a target's calls start, and what lies within them.
pub struct Extent {
    pub entry: u64,
    /// In ascending order; `None` for a whole function.
    pub part: Option<Vec<Range<u64>>>,
}

impl Explorer<'_> {
    /// With `takes_loop`, code that has no loop of its own stands for the one that it lies in. Of
    /// several of the host's loops that hold the code, `heat` picks the one that ran.
    pub fn extent(&self, target: &Target, takes_loop: bool, heat: &Heat) -> Result<Extent> {
        let Some(focus) = &target.focus else {
            return Ok(Extent { entry: target.code.address(), part: None });
        };
        let decoded = self.calls.decode(&target.code)?;
        let shown = Shown::new(&decoded, self.sources, Some(heat));
        let Shown { body, graph, forest, .. } = shown;
        let mut marked = listing::mark(body, graph, Some(focus));
        let blocks =
            marked.iter().positions(|&it| it).map(|op| graph.block_of(op)).dedup().collect_vec();

        let mut own =
            (0..forest.cycles.len()).filter(|&it| shown.is_left_by(it, &marked)).collect_vec();
        if own.is_empty() && takes_loop {
            let around = blocks.iter().filter_map(|&block| forest.owners[block]).unique();
            own = around.max_set_by_key(|&it| forest.cycles[it].depth);
        }
        own.iter()
            .for_each(|&it| graph.ops(&forest.cycles[it].blocks).for_each(|op| marked[op] = true));
        let is_in_own = |block: usize| own.iter().any(|&it| forest.cycles[it].contains(block));

        // What was hoisted out of the host's loop is no call's.
        let host_loop = |block: usize| {
            let is_hosts = |it: &usize| !is_in_own(forest.cycles[*it].headers[0]);
            (0..forest.cycles.len())
                .rev()
                .filter(is_hosts)
                .find(|&it| forest.cycles[it].contains(block))
        };
        let shares = shown.heat.as_ref().map(|heat| &heat.shares);
        let weight = |(host_loop, blocks): &(Option<usize>, Vec<usize>)| {
            let share: f64 = blocks.iter().filter_map(|&block| shares?.get(block)).sum();
            (
                share,
                host_loop.is_some(),
                graph.ops(blocks).filter(|&op| marked[op]).count(),
                blocks[0],
            )
        };
        let groups = blocks.iter().copied().into_group_map_by(|&block| host_loop(block));
        let heaviest = groups
            .into_iter()
            .max_by(|a, b| weight(a).partial_cmp(&weight(b)).expect("no share is NaN"));
        let (_, blocks) = heaviest.context("its code runs only on the way to a panic")?;

        let tree = graph.dominators();
        let above = |block| {
            tree.dominators(NodeIndex::new(block)).into_iter().flatten().map(NodeIndex::index)
        };
        let is_above_all = |top: &usize| blocks.iter().all(|&block| above(block).contains(top));
        let top = above(blocks[0]).filter(|&it| !is_in_own(it)).find(is_above_all).unwrap_or(0);
        let ops = graph.blocks[top].ops.clone();
        let first = ops.clone().find(|&op| marked[op]).unwrap_or(ops.end - 1);

        let ranges = body.ops.iter().zip(&marked).filter(|(_, marked)| **marked);
        let ranges = ranges.map(|(op, _)| op.instruction.address()..op.instruction.end());
        let part =
            ranges.coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) });
        Ok(Extent { entry: body.ops[first].instruction.address(), part: Some(part.collect()) })
    }

    /// The branches that leave the innermost loop around `address`.
    pub fn exits_around(&self, code: &Code, address: u64) -> Vec<u64> {
        let Ok(decoded) = self.calls.decode(code) else { return Vec::new() };
        let (body, graph) = (&decoded.body, &decoded.graph);
        let op = body.ops.partition_point(|op| op.instruction.end() <= address);
        let owner = decoded.forest.owners.get(graph.block_of(op)).copied().flatten();
        let exits = owner.into_iter().flat_map(|it| exits(body, graph, &decoded.forest.cycles[it]));
        exits.map(|op| body.ops[op].instruction.address()).collect()
    }

    /// Whether an instruction of `code` starts at `address`, as far as can be told.
    pub fn starts_instruction(&self, code: &Code, address: u64) -> bool {
        self.calls
            .decode(code)
            .ok()
            .is_none_or(|it| it.body.index_of(address).is_some() || !it.body.undecodable.is_empty())
    }
}

impl Shown<'_> {
    /// Whether the branches that leave a loop are all marked, as far as they have lines.
    pub(super) fn is_left_by(&self, cycle: usize, marked: &[bool]) -> bool {
        let exits = exits(self.body, self.graph, &self.forest.cycles[cycle]).collect_vec();
        exits.iter().any(|&op| marked[op])
            && exits.iter().all(|&op| marked[op] || self.lines.sites[op].position.line == 0)
    }

    /// Whether the user's own code decides when a loop ends.
    pub(super) fn is_users(&self, cycle: usize) -> bool {
        let exits = exits(self.body, self.graph, &self.forest.cycles[cycle]);
        exits.into_iter().any(|op| self.lines.is_written_by_user(op))
    }
}

/// The branches that leave a loop, other than for a panic.
fn exits<'a>(
    body: &'a crate::cfg::body::Body,
    graph: &'a crate::cfg::graph::Graph,
    cycle: &'a crate::cfg::loops::Cycle,
) -> impl Iterator<Item = usize> + 'a {
    let leaves = |&next: &usize| cycle.ends_at(graph, next);
    let blocks = cycle.blocks.iter().map(|&block| &graph.blocks[block]);
    let last_ops =
        blocks.filter(move |it| it.successors.iter().any(leaves)).map(|it| it.ops.end - 1);
    last_ops.filter(|&op| matches!(body.ops[op].flow, Flow::Branch(_)))
}

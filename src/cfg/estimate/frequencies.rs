//! How often each block runs in one call, from the odds of the branches and the trips of the loops.
//!
//! Each loop is worked out for one iteration, the inner ones first. To the loop around it, it is then
//! one block with several ways out (Wu and Larus; LLVM's block frequencies go the same way).

use std::collections::HashMap;

use crate::cfg::graph::Graph;
use crate::cfg::loops::Forest;

/// The passes through a loop that has several entries.
const ROUNDS: usize = 6;

/// `odds` has those of each block's successors, and `trips` the iterations each time that a loop is
/// entered. Gives the runs of each block.
pub(super) fn spread(graph: &Graph, forest: &Forest, odds: &[Vec<f64>], trips: &[f64]) -> Vec<f64> {
    let count = forest.cycles.len();
    let mut pass = Pass {
        graph,
        forest,
        odds,
        runs: vec![0.0; graph.blocks.len()],
        entries: vec![0.0; count],
        exits: vec![Vec::new(); count],
    };
    for (index, cycle) in forest.cycles.iter().enumerate().rev() {
        // Of several entries, each begins as many iterations as the earlier ones lead to it.
        let share = 1.0 / cycle.headers.len() as f64;
        let mut starts: Vec<_> = cycle.headers.iter().map(|&it| (it, share)).collect();
        for _ in 0..if starts.len() > 1 { ROUNDS } else { 1 } {
            let (again, exits) =
                pass.through(Some(index), &starts).into_iter().partition(|it| cycle.contains(it.0));
            pass.exits[index] = shares(exits);
            starts.iter_mut().for_each(|it| it.1 /= 2.0);
            for (header, share) in shares(again) {
                starts[cycle.headers.partition_point(|&it| it < header)].1 += share / 2.0;
            }
        }
    }
    pass.through(None, &[(0, 1.0)]);

    let Pass { mut runs, mut entries, .. } = pass;
    for (index, cycle) in forest.cycles.iter().enumerate() {
        entries[index] *= cycle.parent.map_or(1.0, |outer| entries[outer] * trips[outer]);
    }
    for (runs, owner) in runs.iter_mut().zip(&forest.owners) {
        *runs *= owner.map_or(1.0, |it| entries[it] * trips[it]);
    }
    runs
}

fn shares(runs: Vec<(usize, f64)>) -> Vec<(usize, f64)> {
    let all = runs.iter().map(|it| it.1).sum::<f64>().max(f64::MIN_POSITIVE);
    runs.into_iter().map(|(block, runs)| (block, runs / all)).collect()
}

/// A block of a loop, or a whole inner loop.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Block(usize),
    Loop(usize),
}

/// Figures are for one iteration of the innermost loop around.
struct Pass<'a> {
    graph: &'a Graph,
    forest: &'a Forest,
    odds: &'a [Vec<f64>],
    runs: Vec<f64>,
    entries: Vec<f64>,
    /// The blocks that each loop is left for, with their odds.
    exits: Vec<Vec<(usize, f64)>>,
}

impl Pass<'_> {
    fn onward(&self, node: Node) -> Vec<(usize, f64)> {
        match node {
            Node::Loop(index) => self.exits[index].clone(),
            Node::Block(index) => {
                let successors = self.graph.blocks[index].successors.iter().copied();
                successors.zip(self.odds[index].iter().copied()).collect()
            }
        }
    }

    /// Spreads one pass through a loop, or else through the function, and gives the blocks that it ends by going to.
    fn through(&mut self, region: Option<usize>, starts: &[(usize, f64)]) -> Vec<(usize, f64)> {
        let forest = self.forest;
        let cycle = region.map(|it| &forest.cycles[it]);
        let node_of =
            |block: usize| match forest.around(block).take_while(|&it| Some(it) != region).last() {
                Some(inner) => Node::Loop(inner),
                None => Node::Block(block),
            };
        let goes_on = |block: usize| cycle.is_none_or(|it| it.goes_on_at(block));

        // For each node, the ways into it that are yet to be counted, and the sum of the others.
        let mut inflow: HashMap<Node, (usize, f64)> = HashMap::new();
        let mut ready: Vec<_> = starts.iter().map(|it| node_of(it.0)).collect();
        inflow.extend(starts.iter().map(|&(block, share)| (node_of(block), (0, share))));
        let mut unseen = ready.clone();
        while let Some(node) = unseen.pop() {
            for (next, _) in self.onward(node).into_iter().filter(|it| goes_on(it.0)) {
                let next = node_of(next);
                unseen.extend((!inflow.contains_key(&next)).then_some(next));
                inflow.entry(next).or_default().0 += 1;
            }
        }

        let mut exits = Vec::new();
        while let Some(node) = ready.pop() {
            let runs = inflow[&node].1;
            match node {
                Node::Block(index) => self.runs[index] = runs,
                Node::Loop(index) => self.entries[index] = runs,
            }
            for (next, odds) in self.onward(node) {
                if goes_on(next) {
                    let (waiting, sum) = inflow.entry(node_of(next)).or_default();
                    (*waiting, *sum) = (*waiting - 1, *sum + runs * odds);
                    ready.extend((*waiting == 0).then(|| node_of(next)));
                } else {
                    exits.push((next, runs * odds));
                }
            }
        }
        exits
    }
}

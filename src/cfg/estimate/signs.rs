//! Signs in compiled code of how it runs, and what each is worth.
//!
//! A sign is something that can be read off a branch or a loop: how it is laid out, what it tests, what
//! it leads to (Ball and Larus). Their weights add up to the logarithm of a side's odds, or of a loop's
//! trips. `cargo xtask loops --fit` sets the weights from recorded runs of published crates.

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;

/// From the general to the particular. The last words may be empty.
pub type Name = [&'static str; 3];

/// Those of one side of a branch, or of one loop.
#[derive(Clone, Debug, Default)]
pub struct Signs {
    /// The column of weights that applies.
    pub setting: usize,
    /// Each with its strength.
    pub found: Vec<(Name, f64)>,
}

impl Signs {
    pub(super) fn add(&mut self, name: Name, strength: f64) {
        self.found.extend((strength != 0.0).then_some((name, strength)));
    }

    pub(super) fn flag(&mut self, name: &'static str, applies: bool) {
        self.add([name, "", ""], f64::from(applies));
    }

    /// Each doubling of a count adds as much as the one before.
    pub(super) fn count(&mut self, name: &'static str, count: usize) {
        self.add([name, "", ""], strength(count as f64));
    }
}

pub(super) fn strength(count: f64) -> f64 {
    count.ln_1p() / 2.0
}

pub struct Tables {
    pub odds: Weights,
    pub trips: Weights,
}

pub static FITTED: LazyLock<Tables> = LazyLock::new(|| Tables {
    odds: Weights::read(include_str!("odds.csv")),
    trips: Weights::read(include_str!("trips.csv")),
});

/// For each sign, its weight in each setting.
pub struct Weights(HashMap<Name, Vec<f64>>);

impl Weights {
    /// Each row after the heading has a name and its weights, between commas.
    pub fn read(table: &'static str) -> Self {
        let row = |line: &'static str| {
            let mut cells = line.split(',');
            let name = cells.next_array().expect("a row starts with a name");
            (name, cells.map(|it| it.parse().expect("a weight is a number")).collect())
        };
        Self(table.lines().skip(1).map(row).collect())
    }

    /// A sign that no recorded run had counts for nothing.
    pub fn product(&self, Signs { setting, found }: &Signs) -> f64 {
        let weight = |(name, strength): &(Name, f64)| Some(self.0.get(name)?[*setting] * strength);
        found.iter().filter_map(weight).sum::<f64>().exp()
    }
}

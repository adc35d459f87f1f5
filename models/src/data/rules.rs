//! Rules by instruction family: lines of `mnemonics operands: timing`, with globs on the left.

use fast_glob::glob_match;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rule<'a> {
    /// Counted from 0.
    pub line: usize,
    mnemonics: &'a str,
    /// Empty for any operands.
    operands: &'a str,
    pub timing: &'a str,
}

/// A form's mnemonic and its operands.
fn split(form: &str) -> (&str, &str) {
    form.bytes()
        .position(|byte| byte == b' ')
        .map_or((form, ""), |at| (&form[..at], &form[at + 1..]))
}

impl Rule<'_> {
    /// Whether the rule is about `form`: a mnemonic and its operands, with spaces between.
    pub fn matches(&self, form: &str) -> bool {
        self.matches_mnemonic(form) && self.matches_operands(form)
    }

    pub fn matches_mnemonic(&self, form: &str) -> bool {
        glob_match(self.mnemonics, split(form).0)
    }

    pub fn matches_operands(&self, form: &str) -> bool {
        self.operands.is_empty() || glob_match(self.operands, split(form).1)
    }
}

/// The rules in `text`. A line that is none gives its number as the error.
pub(crate) fn parse(text: &str) -> impl Iterator<Item = Result<Rule<'_>, usize>> {
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or("").trim());
    lines.enumerate().filter(|(_, text)| !text.is_empty()).map(|(line, text)| {
        let (pattern, timing) = text.split_once(':').ok_or(line)?;
        let (mnemonics, operands) = split(pattern);
        Ok(Rule { line, mnemonics, operands: operands.trim(), timing })
    })
}

//! How far the weights of loops can be trusted to tell which is hot.

use crate::cfg::estimate::TRUST;

/// With a lower chance than this of being the hottest, a loop is a close call.
const SURE: f64 = 0.75;

/// Whether one of the `others` may well take more time than the `hot` one.
pub(super) fn is_close(hot: f64, others: impl IntoIterator<Item = f64>) -> bool {
    let against: f64 = others.into_iter().map(|it| (it / hot).powf(TRUST)).sum();
    1.0 / (1.0 + against) < SURE
}

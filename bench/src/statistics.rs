//! Medians, and how far they can be trusted.

/// Each end of an interval misses the true median with at most this probability.
const TAIL: f64 = 0.025;

pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values
}

pub fn median(sorted: &[f64]) -> f64 {
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

/// Returns the sign test's 95% confidence interval of the median, which assumes nothing about the
/// distribution. With five values it is their whole range, and its confidence is 94%.
pub fn interval(sorted: &[f64]) -> (f64, f64) {
    let count = sorted.len();
    // These are the probabilities that exactly and at most `below` values are under the median.
    let mut exactly = 0.5_f64.powi(count as i32);
    let (mut below, mut at_most) = (0, exactly);
    loop {
        exactly *= (count - below) as f64 / (below + 1) as f64;
        at_most += exactly;
        if at_most > TAIL {
            return (sorted[below], sorted[count - 1 - below]);
        }
        below += 1;
    }
}

//! Cuts an axis into bins of nearly equal size (the paper's EquipartitionYAxis).

/// The number of rows before each level, then the number of all rows.
pub fn running_totals(sizes: &[u32]) -> Vec<u32> {
    let mut total = 0;
    let after = sizes.iter().map(|size| {
        total += size;
        total
    });
    std::iter::once(0).chain(after).collect()
}

/// The edges of at most `bins` bins, as indices into `totals`, the first and last included.
///
/// Each bin in turn ends at the allowed edge nearest to an equal share of the rows that are left,
/// or the earlier of two that are as near, and is never empty. `totals` must rise strictly;
/// `allowed` is asked about inner edges only, and only near where a bin would end.
pub fn equipartition(totals: &[u32], bins: usize, allowed: impl Fn(usize) -> bool) -> Vec<usize> {
    let last = totals.len() - 1;
    let mut edges = Vec::with_capacity(bins.min(last) + 1);
    let mut start = 0;
    edges.push(start);
    while start < last {
        let bins_left = (bins + 1 - edges.len()) as u64;
        let rows_left = u64::from(totals[last] - totals[start]);
        let reach = start + first_at_least(&totals[start..], rows_left.div_ceil(bins_left) as u32);
        let over = (reach..last).find(|&edge| allowed(edge)).unwrap_or(last);
        let under = (start + 1..reach).rfind(|&edge| allowed(edge)).unwrap_or(over);
        let size = |edge: usize| u128::from(totals[edge] - totals[start]);
        let under_is_nearer =
            (size(under) + size(over)) * u128::from(bins_left) >= 2 * u128::from(rows_left);
        start = if under_is_nearer { under } else { over };
        edges.push(start);
    }
    edges
}

/// The first index whose total is at least `share` above the first total.
fn first_at_least(totals: &[u32], share: u32) -> usize {
    let target = totals[0] + share;
    if totals.get(share as usize) == Some(&target) {
        return share as usize; // No ties on the way.
    }
    totals[..totals.len().min(share as usize)].partition_point(|&total| total < target)
}

/// For each level, the bin that it falls in.
pub fn bin_of_each_level(edges: &[usize]) -> Vec<u32> {
    let mut bins = Vec::with_capacity(edges[edges.len() - 1]);
    for (bin, &end) in edges[1..].iter().enumerate() {
        bins.resize(end, bin as u32);
    }
    bins
}

/// Finds a level's bin, from a table that grows with the bins and not with the levels.
pub struct Bins {
    ends: Vec<u32>,
    /// The bin of every `2^shift`-th level.
    first: Vec<u32>,
    shift: u32,
}

impl Bins {
    pub fn new(edges: &[usize]) -> Self {
        let ends: Vec<_> = edges[1..].iter().map(|&end| end as u32).collect();
        let shift = (edges[ends.len()] / (4 * ends.len()).max(1024)).max(1).ilog2();
        let coarse: Vec<_> = edges.iter().map(|edge| edge.div_ceil(1 << shift)).collect();
        Bins { ends, first: bin_of_each_level(&coarse), shift }
    }

    #[inline(always)]
    pub fn of(&self, level: u32) -> usize {
        let mut bin = self.first[(level >> self.shift) as usize] as usize;
        // Most levels lie in that bin or the next, and which of the two cannot be predicted.
        bin += usize::from(level >= self.ends[bin]);
        if level >= self.ends[bin] {
            bin += self.ends[bin..].partition_point(|&end| end <= level);
        }
        bin
    }
}

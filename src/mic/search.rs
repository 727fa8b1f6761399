//! The search over grid shapes, for two ordered axes.

use rayon::prelude::*;

use super::clumps::Orientation;
use super::columns::best_score;
use super::histogram::NLogN;
use super::joint::Joint;
use crate::{Result, Stop};

/// No score passes 1, so the search ends here.
const PERFECT: f64 = 1.0 - 1e-10;
/// The cells of the histograms that are counted in one pass.
const BATCH_CELLS: usize = 1 << 21;

/// The most cells in a grid over `n` points: the paper's B(n).
pub fn cell_limit(n: usize, alpha: f64) -> f64 {
    (n as f64).powf(alpha).max(4.0)
}

pub struct Search<'a> {
    pub alpha: f64,
    pub c: f64,
    pub n_log_n: &'a NLogN,
    pub stop: &'a Stop,
    /// The share of all the work that one pair is.
    pub share: f64,
}

impl Search<'_> {
    pub fn mic(&self, joint: &Joint) -> Result<f64> {
        self.over_orientations(&[joint, &joint.transposed(self.stop)?])
    }

    /// The MIC of a table that is its own transpose.
    pub fn mic_of_symmetric(&self, joint: &Joint) -> Result<f64> {
        self.over_orientations(&[joint])
    }

    /// The greatest MIC among several orderings of one table.
    pub fn best_of(&self, [first, second]: [Joint; 2]) -> Result<f64> {
        let transposed = [first.transposed(self.stop)?, second.transposed(self.stop)?];
        self.over_orientations(&[&first, &transposed[0], &second, &transposed[1]])
    }

    /// Grids go in waves of doubling size, fewest rows first. Each must beat only earlier waves,
    /// so that what is pruned, and with it the last bit of the result, never depends on timing.
    fn over_orientations(&self, joints: &[&Joint]) -> Result<f64> {
        if joints.iter().all(|joint| joint.x_sizes.len() < 2 || joint.y_sizes.len() < 2) {
            self.stop.advance(self.share);
            return Ok(0.0);
        }
        let cells = cell_limit(joints[0].rows(), self.alpha);
        let orientations: Vec<_> = joints.iter().map(|joint| Orientation::new(joint)).collect();
        let tasks = ((cells / 2.0) as usize - 1) * joints.len();
        let (mut best, mut done) = (0.0, 0);
        let mut waves_left = tasks.next_power_of_two().ilog2() + 1;
        let wave_share = self.share / f64::from(waves_left);
        while done < tasks && best < PERFECT {
            let wave = done..(2 * done).clamp(1, tasks);
            (done, waves_left) = (wave.end, waves_left - 1);
            let mut batches = Vec::new();
            for (index, side) in orientations.iter().enumerate() {
                let own = wave.clone().filter(|task| task % joints.len() == index);
                let rows: Vec<_> = own.map(|task| 2 + task / joints.len()).collect();
                batches.extend(self.batches(&rows, cells).map(|batch| (side, batch)));
            }
            let score = |(side, batch): &(&Orientation, Batch)| {
                let score = self.with_rows(side, batch, best);
                self.stop.advance(wave_share / batches.len() as f64);
                score
            };
            let scores = batches.par_iter().with_max_len(1).map(score);
            best = scores.try_reduce(|| 0.0, |a, b| Ok(a.max(b)))?;
        }
        self.stop.advance(wave_share * f64::from(waves_left));
        Ok(if best < PERFECT { best } else { 1.0 })
    }

    /// Gathers the numbers of rows that allow the same number of columns.
    fn batches(&self, rows: &[usize], cells: f64) -> impl Iterator<Item = Batch> {
        let columns = move |rows: usize| (cells / rows as f64) as usize;
        let size = (BATCH_CELLS / ((self.c.max(1.0) * cells) as usize)).max(1);
        let runs = rows.chunk_by(move |&a, &b| columns(a) == columns(b));
        runs.flat_map(move |run| run.chunks(size))
            .map(move |rows| Batch { rows: rows.to_vec(), columns: columns(rows[0]) })
    }

    /// The best score of a batch's grids, or `floor` if greater.
    fn with_rows(&self, side: &Orientation, batch: &Batch, floor: f64) -> Result<f64> {
        let strips = ((self.c * batch.columns as f64) as usize).max(1);
        let histograms = side.histograms(&batch.rows, strips, self.n_log_n, self.stop)?;
        histograms.iter().try_fold(floor, |best, histogram| {
            Ok(best.max(best_score(histogram, batch.columns, floor, self.stop)?))
        })
    }
}

/// Grids with each of these numbers of `rows`, and up to that many `columns`.
struct Batch {
    rows: Vec<usize>,
    columns: usize,
}

//! Information loss in fixed point, so that sums are exact and bounds hold to the last bit.

use crate::Result;
use crate::error::require;

/// A cell's *spread* is the number of other values that it stands for. It loses that share of its
/// column's other values, and a row loses the weighted mean over its cells.
pub struct Scale {
    /// For each column, the loss of a spread of 1.
    pub unit: Vec<u128>,
    /// The loss of a suppressed row: about 2^90, so that 2^37 rows fit.
    pub row: u128,
    table: f64,
}

impl Scale {
    /// Takes the weight and the number of values of each column.
    pub fn new(columns: &[(f64, usize)], rows: u64) -> Result<Self> {
        require(!columns.is_empty(), "There must be at least one quasi-identifier.")?;
        let total: f64 = columns.iter().map(|&(weight, _)| weight).sum();
        let sound = columns.iter().all(|&(weight, _)| weight >= 0.0);
        require(
            sound && total > 0.0 && total.is_finite(),
            "Weights must be finite and not negative, and not all of them 0.",
        )?;
        let (mut unit, mut row) = (Vec::new(), 0);
        for &(weight, values) in columns {
            let others = values.max(2) as u128 - 1;
            let one = (weight / total * 2f64.powi(90)) as u128 / others;
            unit.push(one);
            row += one * others;
        }
        Ok(Self { unit, row, table: (row * u128::from(rows)) as f64 })
    }

    /// A sum over rows as a mean, from 0 to 1.
    pub fn mean(&self, loss: u128) -> f64 {
        loss as f64 / self.table
    }

    /// The mean in steps of 10^-12, so that sums of different fractions with one value tie.
    pub fn rounded(&self, loss: u128) -> u64 {
        (self.mean(loss) * 1e12 + 0.5) as u64
    }
}

/// The mean loss of `rows` rows, of which `suppressed` are suppressed. `spreads` has, for each column,
/// the sum over the others.
pub fn mean_loss(
    columns: &[(f64, usize)],
    spreads: &[u128],
    suppressed: u64,
    rows: u64,
) -> Result<f64> {
    require(
        0 < rows && rows < 1 << 37 && suppressed <= rows,
        "The number of rows is out of range.",
    )?;
    let within = |(&spread, &(_, values)): (&u128, &(f64, usize))| {
        spread <= u128::from(rows - suppressed) * (values.max(2) as u128 - 1)
    };
    let sound = spreads.len() == columns.len() && spreads.iter().zip(columns).all(within);
    require(sound, "The spreads do not match the columns.")?;
    let scale = Scale::new(columns, rows)?;
    let kept: u128 = scale.unit.iter().zip(spreads).map(|(unit, spread)| unit * spread).sum();
    Ok(scale.mean(kept + scale.row * u128::from(suppressed)))
}

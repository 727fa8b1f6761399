//! Puts categories in an order that shows their dependence on another variable.
//!
//! Each category goes to the mean rank of its partners; if those are categories too, the two sides
//! take turns, which raises their rank correlation. The turns start from a [canonical] numbering,
//! so the order is a function of the joint counts alone.
//!
//! [canonical]: super::canonical

use super::canonical::{canonical, mix, places_by};
use super::equipartition::{bin_of_each_level, equipartition, running_totals};
use super::joint::{Cell, Joint};
use super::search::{Search, cell_limit};
use crate::{Result, Stop};

/// Categories with fewer rows are rare.
const RARE: u32 = 5;
/// Turns taken at most; nearly all tables settle sooner.
const TURNS: usize = 20;
/// An ordered variable is cut into this many bins to look for dependence that is not monotone.
const BINS: usize = 8;

/// Orders the categories of a variable paired with itself.
pub fn by_size(joint: Joint, stop: &Stop) -> Result<Joint> {
    let places = places_by(&joint.x_sizes);
    joint.with_x(&places, stop)?.with_y(&places, stop)
}

/// Two orderings of a table of categories: one for each side taking the first turn.
pub fn order_both(joint: Joint, search: &Search) -> Result<[Joint; 2]> {
    let stop = search.stop;
    let joint = pool_rare(&pool_rare(&joint, search)?.transposed(stop)?, search)?;
    let joint = number_by_profile(&number_by_profile(&joint, stop)?.transposed(stop)?, stop)?;
    let ordered = |joint: &Joint| {
        let joint = canonical(joint, stop)?;
        let [x_places, y_places] = take_turns(&joint, stop)?;
        joint.with_x(&x_places, stop)?.with_y(&y_places, stop)
    };
    Ok([ordered(&joint)?, ordered(&joint.transposed(stop)?)?])
}

/// Two orderings of the categories x against an ordered y: by the mean rank of y, and by taking
/// turns with bins of y, which also finds categories that differ in spread or shape.
pub fn order_x(joint: Joint, search: &Search) -> Result<[Joint; 2]> {
    let stop = search.stop;
    let joint = number_by_profile(&pool_rare(&joint, search)?, stop)?;
    let as_given: Vec<_> = (0..joint.y_sizes.len() as u32).collect();
    let bins = equipartition(&running_totals(&joint.y_sizes), BINS, |_| true);
    let [by_shape, _] = take_turns(&joint.with_y(&bin_of_each_level(&bins), stop)?, stop)?;
    Ok([joint.with_x(&follow(&joint, &as_given), stop)?, joint.with_x(&by_shape, stop)?])
}

/// Makes the rare categories one, if there are more categories than a grid has cells.
///
/// Otherwise a column of unique names could be sorted to match anything.
fn pool_rare(joint: &Joint, search: &Search) -> Result<Joint> {
    let is_crowded = joint.x_sizes.len() as f64 > cell_limit(joint.rows(), search.alpha);
    let place = |(x, &size)| if is_crowded && size < RARE { 0 } else { x };
    joint.with_x(&(1..).zip(&joint.x_sizes).map(place).collect::<Vec<_>>(), search.stop)
}

/// Numbers the levels of x by a hash of their counts over y. Those with the same counts merge,
/// which loses no information and leaves no tie.
fn number_by_profile(joint: &Joint, stop: &Stop) -> Result<Joint> {
    let entry = |cell: &Cell| u64::from(cell.y) << 32 | u64::from(cell.count);
    let hash = |cells: &[Cell]| cells.iter().map(entry).fold(0, mix);
    let mut hashes: Vec<(u64, usize)> = joint.by_x().map(hash).zip(0..).collect();
    stop.check()?;
    hashes.sort_unstable();
    let mut places = vec![0; hashes.len()];
    for (place, alike) in (0..).zip(hashes.chunk_by(|a, b| a.0 == b.0)) {
        alike.iter().for_each(|&(_, x)| places[x] = place);
    }
    joint.with_x(&places, stop)
}

/// The places of the levels of x and of y, once each side follows the other.
fn take_turns(joint: &Joint, stop: &Stop) -> Result<[Vec<u32>; 2]> {
    let transposed = joint.transposed(stop)?;
    let mut x_places: Vec<_> = (0..joint.x_sizes.len() as u32).collect();
    let mut y_places = Vec::new();
    for _ in 0..TURNS {
        stop.check()?;
        y_places = follow(&transposed, &x_places);
        stop.check()?;
        let next = follow(joint, &y_places);
        if std::mem::replace(&mut x_places, next) == x_places {
            break;
        }
    }
    Ok([x_places, y_places])
}

/// The place of each level of x when sorted by the mean rank of y, with y's levels at `y_places`.
fn follow(joint: &Joint, y_places: &[u32]) -> Vec<u32> {
    let mut sizes = vec![0; y_places.len()];
    y_places.iter().zip(&joint.y_sizes).for_each(|(&place, &size)| sizes[place as usize] = size);
    let totals = running_totals(&sizes);
    let rank_sum = |cell: &Cell| {
        let place = y_places[cell.y as usize] as usize;
        (f64::from(totals[place]) + f64::from(sizes[place]) / 2.0) * f64::from(cell.count)
    };
    let mean =
        |(cells, &size): (&[Cell], &u32)| cells.iter().map(rank_sum).sum::<f64>() / size as f64;
    let means: Vec<_> = joint.by_x().zip(&joint.x_sizes).map(mean).map(f64::to_bits).collect();
    // Positive floats sort as their bits do.
    places_by(&means)
}

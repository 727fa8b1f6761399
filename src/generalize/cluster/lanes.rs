//! The items or the groups of a block, laid out so that one can be compared with all at once.

use multiversion::multiversion;

pub const LANES: usize = 32;
/// A cost that rules a choice out. Sums of a few stay finite.
pub const NEVER: f32 = 1e30;

/// Records of `width` coordinates, in tiles of [`LANES`] records.
pub struct Tiles<T> {
    pub width: usize,
    pub coordinates: Vec<[T; LANES]>,
    pub rows: Vec<[f32; LANES]>,
    /// The part of a joint loss that each record had before.
    pub before: Vec<[f32; LANES]>,
}

impl<T: Copy + Default> Tiles<T> {
    pub fn new(width: usize) -> Self {
        Self { width, coordinates: Vec::new(), rows: Vec::new(), before: Vec::new() }
    }

    pub fn set(&mut self, at: usize, coordinates: &[T], rows: f32, before: f32) {
        let (tile, lane) = (at / LANES, at % LANES);
        if tile >= self.rows.len() {
            self.coordinates.resize((tile + 1) * self.width, [T::default(); LANES]);
            self.rows.resize(tile + 1, [0.0; LANES]);
            self.before.resize(tile + 1, [0.0; LANES]);
        }
        let places = self.coordinates[tile * self.width..][..self.width].iter_mut();
        places.zip(coordinates).for_each(|(place, &coordinate)| place[lane] = coordinate);
        (self.rows[tile][lane], self.before[tile][lane]) = (rows, before);
    }

    /// Each tile's coordinates, rows and earlier losses, and its part of `out`.
    #[inline(always)]
    pub fn beside<'a>(&'a self, out: &'a mut Vec<f32>) -> impl Iterator<Item = Tile<'a, T>> {
        out.resize(self.rows.len() * LANES, 0.0);
        let amounts = self.rows.iter().zip(&self.before).zip(out.as_chunks_mut().0);
        let tiles = self.coordinates.chunks_exact(self.width).zip(amounts);
        tiles.map(|(coordinates, ((rows, before), out))| (coordinates, rows, before, out))
    }
}

type Tile<'a, T> = (&'a [[T; LANES]], &'a [f32; LANES], &'a [f32; LANES], &'a mut [f32; LANES]);

/// Where the sum of two lists is least, and that sum, unless it is ruled out. `salt` breaks ties.
///
/// The last bits of each sum give way to its position, so one minimum of integers finds both.
#[multiversion(targets("x86_64+avx2"))]
pub fn cheapest(added: &[f32], prices: &[f32], salt: u32) -> Option<(usize, f32)> {
    let mask = (prices.len().next_power_of_two() - 1) as i32;
    let (salt, mut least) = (salt as i32 & mask, i32::MAX);
    for (at, (added, price)) in added.iter().zip(prices).enumerate() {
        let bits = (added + price).to_bits() as i32;
        let ordered = bits ^ ((bits >> 31) & i32::MAX);
        least = least.min((ordered & !mask) | (at as i32 ^ salt));
    }
    let at = ((least ^ salt) & mask) as usize;
    let sum = added.get(at)? + prices.get(at)?;
    (sum < NEVER / 2.0).then_some((at, sum))
}

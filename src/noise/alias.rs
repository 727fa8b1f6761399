//! Walker's alias method on integer weights, where it is exact.

pub const OUTCOMES: usize = 1 << 12;
const HEIGHT: u32 = 1 << 12;
/// The weights sum to `2^BITS`, and a draw uses this many bits.
pub const BITS: u32 = 24;

/// Each entry holds a threshold above the outcome that takes the rest of its column.
pub struct Alias(Box<[u32; OUTCOMES]>);

impl Alias {
    pub fn new(mut weights: [u32; OUTCOMES]) -> Self {
        assert_eq!(weights.iter().sum::<u32>(), 1 << BITS);
        let mut entries = Box::new([HEIGHT << 12; OUTCOMES]);
        let (mut light, mut heavy): (Vec<_>, Vec<_>) =
            (0..OUTCOMES).partition(|&outcome| weights[outcome] < HEIGHT);
        while let (Some(column), Some(&donor)) = (light.pop(), heavy.last()) {
            entries[column] = (weights[column] << 12) | donor as u32;
            weights[donor] -= HEIGHT - weights[column];
            if weights[donor] < HEIGHT {
                light.extend(heavy.pop());
            }
        }
        Self(entries)
    }

    /// Draws from the low [`BITS`] bits of `word`.
    #[inline(always)]
    pub fn draw(&self, word: u64) -> u32 {
        Self::choose(word, self.entry(word)) as u32
    }

    /// The first half of a draw: the entry of the column that `word` picks.
    #[inline(always)]
    pub fn entry(&self, word: u64) -> u32 {
        self.0[word as usize % OUTCOMES]
    }

    /// The second half: the column's own outcome, or the one that takes the rest of it.
    #[inline(always)]
    pub fn choose(word: u64, entry: u32) -> u64 {
        let (level, entry) = ((word >> 12) % u64::from(HEIGHT), u64::from(entry));
        std::hint::select_unpredictable(level < entry >> 12, word, entry) % OUTCOMES as u64
    }
}

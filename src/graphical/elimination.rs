//! Which columns a model links, and the order of elimination that triangulates those links.

/// An undirected graph on the columns.
#[derive(Clone)]
pub struct Graph {
    sizes: Vec<usize>,
    words: usize,
    /// A row of bits for each column, with its own bit set.
    links: Vec<u64>,
    /// For each column, the cells of a table over its neighbours, and its cost.
    separators: Vec<f64>,
    costs: Vec<u32>,
}

#[inline(always)]
fn for_members(row: &[u64], mut visit: impl FnMut(usize)) {
    for (word, &bits) in row.iter().enumerate() {
        let mut rest = bits;
        while rest != 0 {
            visit(word * 64 + rest.trailing_zeros() as usize);
            rest &= rest - 1;
        }
    }
}

impl Graph {
    pub fn new(sizes: &[usize]) -> Self {
        let (columns, words) = (sizes.len(), sizes.len().div_ceil(64));
        let (links, separators) = (vec![0; columns * words], vec![1.0; columns]);
        let costs = vec![1f32.to_bits(); columns];
        let mut graph = Self { sizes: sizes.to_vec(), words, links, separators, costs };
        (0..sizes.len()).for_each(|column| graph.link(&[column]));
        graph
    }

    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    fn row(&self, column: usize) -> &[u64] {
        &self.links[column * self.words..][..self.words]
    }

    pub fn link(&mut self, columns: &[usize]) {
        for a in columns {
            columns.iter().for_each(|b| self.links[a * self.words + b / 64] |= 1 << (b % 64));
        }
        // Beside these columns, only one that has two of them as neighbours is affected.
        let (mut once, mut twice) = (vec![0; self.words], vec![0; self.words]);
        for &column in columns {
            for ((once, twice), row) in once.iter_mut().zip(&mut twice).zip(self.row(column)) {
                (*once, *twice) = (*once | row, *twice | *once & row);
            }
        }
        for_members(&twice, |column| self.rate(column));
    }

    /// The cells of the cliques together, or `None` if that is over `most`.
    pub fn cells(&self, most: f64) -> Option<f64> {
        self.clone().eliminate(most, |_, _| {})
    }

    /// For each column in order of elimination: that column, then its neighbours at the time, in
    /// the same order. `None` if these cliques have over `most` cells together.
    pub fn cliques(&self, most: f64) -> Option<Vec<Vec<usize>>> {
        let (mut cliques, mut turn) = (Vec::<Vec<usize>>::new(), vec![0; self.sizes.len()]);
        let cells = self.clone().eliminate(most, |column, clique| {
            turn[column] = cliques.len();
            let mut members = Vec::new();
            for_members(clique, |member| members.push(member));
            cliques.push(members);
        });
        cliques.iter_mut().for_each(|clique| clique.sort_by_key(|&column| turn[column]));
        cells.and(Some(cliques))
    }

    /// A lower cost is better to eliminate. A column whose neighbours are all linked comes first, so
    /// a graph that is already triangulated gains no link.
    #[inline(always)]
    fn rate(&mut self, column: usize) {
        let (row, mut separator, mut lacks) = (self.row(column), 1.0, false);
        for_members(row, |other| {
            separator *= if other == column { 1.0 } else { self.sizes[other] as f64 };
            lacks = lacks || row.iter().zip(self.row(other)).any(|(ours, its)| ours & !its != 0);
        });
        // The bits of positive floats are ordered as they are.
        self.costs[column] = u32::from(lacks) << 31 | (separator as f32).to_bits();
        self.separators[column] = separator;
    }

    /// Greedily removes a column and links its neighbours, until none is left. Gives the cliques' cells,
    /// or `None` as soon as they pass `most`.
    fn eliminate(mut self, most: f64, mut visit: impl FnMut(usize, &[u64])) -> Option<f64> {
        let (mut cells, mut clique) = (0.0, vec![0; self.words]);
        for _ in 0..self.sizes.len() {
            let column = cheapest(&self.costs);
            cells += self.separators[column] * self.sizes[column] as f64;
            if cells > most {
                return None;
            }
            clique.copy_from_slice(self.row(column));
            visit(column, &clique);
            clique[column / 64] &= !(1 << (column % 64));
            for_members(&clique, |other| {
                let row = &mut self.links[other * self.words..][..self.words];
                row.iter_mut().zip(&clique).for_each(|(word, more)| *word |= more);
                row[column / 64] &= !(1 << (column % 64));
            });
            for_members(&clique, |other| self.rate(other));
            self.costs[column] = u32::MAX;
        }
        Some(cells)
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn cheapest(costs: &[u32]) -> usize {
    let least = costs.iter().fold(u32::MAX, |least, &cost| cost.min(least));
    let lacks = |line: &&[u32; 8]| line.iter().fold(true, |lacks, &cost| lacks & (cost != least));
    let skipped = 8 * costs.as_chunks().0.iter().take_while(lacks).count();
    skipped + costs[skipped..].iter().position(|&cost| cost == least).unwrap_or(0)
}

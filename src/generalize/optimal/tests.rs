use super::table::{Table, Whole};
use super::*;
use crate::disclosure::tests::{Dice, Sample, classes_by};
use crate::disclosure::{Criteria, Entries};
use crate::{Error, Result, Stop};

struct Column {
    codes: Vec<u32>,
    levels: Vec<Vec<u32>>,
    weight: f64,
}

impl Column {
    fn new(dice: &mut Dice, len: usize, values: u32, height: u32) -> Self {
        let code = |at| if at < values { at } else { dice.below(values).min(dice.below(values)) };
        let codes = (0..len as u32).map(code).collect();
        let mut levels = vec![(0..values).collect::<Vec<_>>()];
        for _ in 0..height {
            let fan = dice.pick(&[1, 2, 2, 3, 9]);
            levels.push(levels[levels.len() - 1].iter().map(|group| group / fan).collect());
        }
        Self { codes, levels, weight: dice.pick(&[1.0, 1.0, 0.5, 3.0, 0.0]) }
    }

    fn group(&self, level: usize, at: usize) -> u32 {
        self.levels[level][self.codes[at] as usize]
    }

    fn loss(&self, level: usize, at: usize) -> f64 {
        let mates = self.levels[level].iter().filter(|&&group| group == self.group(level, at));
        (mates.count() - 1) as f64 / (self.levels[0].len() - 1).max(1) as f64
    }
}

#[derive(Debug, PartialEq)]
struct Outcome {
    kept: Vec<bool>,
    suppressed: u64,
    loss: f64,
    discernibility: u64,
}

fn with_lattice<T>(
    columns: &[Column],
    rows: &[u32],
    criteria: &Criteria,
    work: impl FnOnce(&Lattice) -> Result<T>,
) -> Result<T> {
    let rows_of_values = |column: &Column| -> Vec<u64> {
        let mut sums = vec![0; column.levels.first().map_or(0, Vec::len)];
        for (&code, &rows) in column.codes.iter().zip(rows) {
            sums.get_mut(code as usize).into_iter().for_each(|sum| *sum += u64::from(rows));
        }
        sums
    };
    let rows: Vec<_> = columns.iter().map(rows_of_values).collect();
    let each = columns.iter().zip(&rows).map(|(Column { levels, weight, .. }, rows)| Dimension {
        rows,
        levels: levels.iter().map(Vec::as_slice).collect(),
        weight: *weight,
    });
    work(&Lattice::new(&each.collect::<Vec<_>>(), criteria, &Stop::default())?)
}

fn codes(columns: &[Column]) -> Vec<&[u32]> {
    columns.iter().map(|column| &column.codes[..]).collect()
}

fn outcome(columns: &[Column], entries: &Entries, node: &[usize], criteria: &Criteria) -> Outcome {
    let found = with_lattice(columns, entries.rows, criteria, |lattice| {
        let stop = Stop::default();
        let whole = Whole::new(lattice, entries, &stop)?;
        let table = Table::new(lattice, &whole, &codes(columns))?;
        let (kept, suppressed, cost) = count::outcome(lattice, &table, node)?;
        let (loss, discernibility) = (lattice.scale.mean(cost.loss), cost.discernibility as u64);
        Ok(Outcome { kept, suppressed, loss, discernibility })
    });
    found.unwrap()
}

/// A table that fits in memory only once it is rolled up by `too_large` more levels. Until then its
/// nodes are counted by the plain definitions.
#[derive(Clone, Copy)]
struct Passes<'a> {
    columns: &'a [Column],
    entries: &'a Entries<'a>,
    plain: Option<(&'a Sample, &'a Criteria)>,
    too_large: usize,
    height: usize,
}

impl FrequencySet for Passes<'_> {
    type Error = Error;

    fn summarize(&self, node: &[usize], _: u64) -> Result<Summary> {
        let (sample, criteria) = self.plain.unwrap();
        let cells = || self.columns.iter().zip(node);
        let key = |at| cells().map(|(column, &level)| column.group(level, at)).collect::<Vec<_>>();
        let classes = classes_by(sample.rows.len(), key);
        let kept = plain_outcome(self.columns, sample, node, criteria).kept;
        let l = criteria.l.map(|(l, _)| (l, crate::disclosure::Diversity::Distinct));
        let sized =
            |class: &[usize]| sample.passes(class, class, &Criteria { l, t: None, ..*criteria });
        let kind = |class: &Vec<usize>| if sized(class) { u8::from(!kept[class[0]]) } else { 3 };
        let rows: Vec<u64> = classes.iter().map(|class| sample.rows_of(class).into()).collect();
        let spreads = cells().map(|(column, &level)| {
            let groups = &column.levels[level];
            let mates = |own| groups.iter().filter(|&group| group == own).count() as u32 - 1;
            let codes = classes.iter().map(|class| column.codes[class[0]]).collect::<Vec<_>>();
            (codes, groups.iter().map(mates).collect::<Vec<_>>())
        });
        let spreads: Vec<_> = spreads.collect();
        let spreads: Vec<_> = spreads.iter().map(|(codes, of)| (&codes[..], &of[..])).collect();
        let least = rows.iter().sum::<u64>().min(criteria.k.into());
        let kinds: Vec<_> = classes.iter().map(kind).collect();
        let totals = Totals::by_violation(&rows, &kinds, &spreads, least)?;
        let floor = totals.iter().map(|of| of.floor).sum();
        Ok(Summary { floor, undersized: totals[3].clone(), kept: totals[0].clone() })
    }

    fn roll_up(&self, node: &[usize]) -> Result<Self> {
        Ok(Self { height: node.iter().sum(), ..*self })
    }

    fn in_memory<T: Send>(
        &self,
        work: impl FnOnce(&[&[u32]], &Entries, &Stop) -> Result<T> + Send,
    ) -> Result<Option<T>> {
        let fits = self.height >= self.too_large;
        fits.then(|| work(&codes(self.columns), self.entries, &Stop::default())).transpose()
    }
}

fn plain_outcome(
    columns: &[Column],
    sample: &Sample,
    node: &[usize],
    criteria: &Criteria,
) -> Outcome {
    let len = sample.rows.len();
    let cells = || columns.iter().zip(node);
    let key = |at| cells().map(|(column, &level)| column.group(level, at)).collect::<Vec<_>>();
    let mut classes = classes_by(len, key);
    let all = u64::from(sample.rows_of(&classes.concat()));
    let without_t = Criteria { t: None, ..*criteria };
    classes.retain(|class| sample.passes(class, class, &without_t));
    let kept = loop {
        let table = classes.concat();
        classes.retain(|class| sample.passes(class, &table, criteria));
        if classes.concat() == table {
            break table;
        }
    };
    let suppressed = all - u64::from(sample.rows_of(&kept));
    let weights: f64 = columns.iter().map(|column| column.weight).sum();
    let of_row =
        |at| cells().map(|(c, &level)| c.weight * c.loss(level, at)).sum::<f64>() / weights;
    let loss: f64 = kept.iter().map(|&at| of_row(at) * f64::from(sample.rows[at])).sum();
    let squares: u64 = classes.iter().map(|class| u64::from(sample.rows_of(class)).pow(2)).sum();
    Outcome {
        kept: (0..len).map(|at| kept.contains(&at)).collect(),
        suppressed,
        loss: (loss + suppressed as f64) / all as f64,
        discernibility: squares + suppressed * all,
    }
}

fn all_nodes(columns: &[Column]) -> Vec<Vec<usize>> {
    columns.iter().fold(vec![vec![]], |nodes, column| {
        let levels = 0..column.levels.len();
        levels.flat_map(|level| nodes.iter().map(move |n| [n, &[level][..]].concat())).collect()
    })
}

fn best_of(outcomes: &[(Vec<usize>, Outcome)], goal: &Goal) -> Option<Solution> {
    let feasible = |o: &Outcome| o.suppressed <= goal.max_suppressed && o.kept.contains(&true);
    let best = outcomes.iter().filter(|(_, o)| feasible(o)).min_by_key(|(node, o)| {
        let first = if goal.metric == Metric::Loss { 0 } else { o.discernibility };
        (first, (o.loss * 1e11).round() as u64, node.iter().sum::<usize>(), node)
    });
    best.map(|(node, _)| Solution { levels: node.clone(), proven: true })
}

fn run(
    columns: &[Column],
    entries: &Entries,
    criteria: &Criteria,
    goal: &Goal,
) -> Result<Option<Solution>> {
    let table = Passes { columns, entries, plain: None, too_large: 0, height: 0 };
    with_lattice(columns, entries.rows, criteria, |lattice| search(lattice, table, goal))
}

const STRICT: Goal = Goal { max_suppressed: 0, metric: Metric::Loss, time_limit: None };

fn only_k(k: u32) -> Criteria {
    Criteria { k, l: None, t: None }
}

#[test]
fn the_optimum_equals_brute_force() {
    let mut dice = Dice(3);
    let mut solved = 0;
    for _ in 0..1000 {
        let len = 7 + dice.below(50) as usize;
        let columns = (0..=dice.below(4)).map(|_| {
            let (values, height) = (1 + dice.below(7), dice.below(4));
            Column::new(&mut dice, len, values, height)
        });
        let mut columns: Vec<_> = columns.collect();
        columns[0].weight = 1.0;
        let sample = Sample::new(&mut dice, len);
        let (criteria, entries) = (dice.criteria(), sample.entries());

        let mut outcomes = Vec::new();
        for node in all_nodes(&columns) {
            let plain = plain_outcome(&columns, &sample, &node, &criteria);
            let found = outcome(&columns, &entries, &node, &criteria);
            assert!((found.loss - plain.loss).abs() < 1e-12);
            assert_eq!(Outcome { loss: plain.loss, ..found }, plain);
            outcomes.push((node, plain));
        }
        for metric in [Metric::Loss, Metric::Discernibility] {
            for max_suppressed in [0, 2, len as u64 / 3, u64::MAX] {
                let goal = Goal { metric, max_suppressed, ..STRICT };
                let best = best_of(&outcomes, &goal);
                solved += usize::from(best.is_some());
                assert_eq!(run(&columns, &entries, &criteria, &goal), Ok(best.clone()));
                let (plain, too_large) = (Some((&sample, &criteria)), dice.pick(&[1, 2, 4, 99]));
                let table =
                    Passes { columns: &columns, entries: &entries, plain, too_large, height: 0 };
                let found =
                    with_lattice(&columns, entries.rows, &criteria, |of| search(of, table, &goal));
                assert_eq!(found, Ok(best));
            }
        }
    }
    assert!(solved > 3000, "{solved}");
}

#[test]
fn a_large_lattice_is_proven_where_few_columns_matter() {
    let mut dice = Dice(4);
    let column = |at| Column::new(&mut dice, 300, if at < 4 { 6 } else { 1 }, 3);
    let mut columns: Vec<_> = (0..40).map(column).collect();
    columns.iter_mut().zip(0..).for_each(|(column, at)| column.weight = f64::from(at < 4));
    let entries = Entries { rows: &[1; 300], person: None, sensitive: vec![] };
    let goal = Goal { max_suppressed: 30, ..STRICT };
    let mut expected = run(&columns[..4], &entries, &only_k(3), &goal).unwrap().unwrap();
    expected.levels.resize(40, 0);
    assert_eq!(run(&columns, &entries, &only_k(3), &goal), Ok(Some(expected)));
}

/// Pairs of entries that differ in one column at most, in 40 columns of 8 bits.
fn twins(dice: &mut Dice) -> Vec<Column> {
    let column = |index| {
        let mut codes = dice.column(100, 256).repeat(2);
        codes[index] ^= 1;
        let levels = [1, 2, 16, 256].map(|fan| (0..256).map(|code| code / fan).collect());
        Column { codes, levels: levels.to_vec(), weight: 1.0 }
    };
    (0..40).map(column).collect()
}

#[test]
fn keys_of_hundreds_of_bits_are_exact() {
    let columns = twins(&mut Dice(5));
    let entries = Entries { rows: &[1; 200], person: None, sensitive: vec![] };
    let found = outcome(&columns, &entries, &[0; 40], &only_k(2));
    assert_eq!(found.kept, (0..200).map(|at| at % 100 >= 40).collect::<Vec<_>>());
    let solution = Solution { levels: vec![1; 40], proven: true };
    assert_eq!(run(&columns, &entries, &only_k(2), &STRICT), Ok(Some(solution)));
}

#[test]
fn a_time_limit_gives_a_feasible_result_that_is_proven_only_if_best() {
    let columns = twins(&mut Dice(6));
    let entries = Entries { rows: &[1; 200], person: None, sensitive: vec![] };
    let goal = |time_limit| Goal { time_limit, max_suppressed: 100, ..STRICT };
    let best = run(&columns, &entries, &only_k(3), &goal(None)).unwrap().unwrap();
    for millis in [0, 3, 30] {
        let goal = goal(Some(Duration::from_millis(millis)));
        let Solution { levels, proven } =
            run(&columns, &entries, &only_k(3), &goal).unwrap().unwrap();
        assert!(outcome(&columns, &entries, &levels, &only_k(3)).suppressed <= 100);
        assert!(!proven || (millis > 0 && levels == best.levels));
    }
}

#[test]
fn malformed_hierarchies_are_refused() {
    let entries = Entries { rows: &[1; 3], person: None, sensitive: vec![] };
    let refused = |codes: &[u32], levels: &[&[u32]], weight| {
        let levels = levels.iter().map(|level| level.to_vec()).collect();
        let column = Column { codes: codes.to_vec(), levels, weight };
        matches!(run(&[column], &entries, &only_k(2), &STRICT), Err(Error::Invalid(_)))
    };
    let own: &[u32] = &[0, 1, 2];
    assert!(!refused(own, &[own], 1.0));
    assert!(refused(own, &[], 1.0));
    assert!(refused(&[0, 1], &[own], 1.0));
    assert!(refused(&[0, 1, 3], &[own], 1.0));
    assert!(refused(own, &[own, &[0, 0]], 1.0));
    assert!(refused(own, &[own, &[0, 0, 7]], 1.0));
    assert!(refused(own, &[own, &[0, 0, 1], &[0, 1, 1]], 1.0));
    assert!([0.0, -1.0, f64::NAN].iter().all(|&weight| refused(own, &[own], weight)));
}

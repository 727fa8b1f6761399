//! The measures against their plain definitions, which the tests of `generalize` use too.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::{Error, Stop};

pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: u32) -> u32 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (((self.0 >> 32) * u64::from(bound)) >> 32) as u32
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    pub fn column(&mut self, len: usize, values: u32) -> Vec<u32> {
        (0..len).map(|_| self.below(values)).collect()
    }

    pub fn criteria(&mut self) -> Criteria {
        let c = self.pick(&[1.0, 1.5, 3.0]);
        let kind =
            self.pick(&[Diversity::Distinct, Diversity::Entropy, Diversity::Recursive { c }]);
        let l = self.pick(&[None, None, Some(1), Some(2), Some(2), Some(3)]).map(|l| (l, kind));
        let t = self.pick(&[None, None, None, Some(0.1), Some(0.2), Some(0.25), Some(0.5)]);
        Criteria { k: 1 + self.below(5), l, t }
    }
}

pub struct Sample {
    pub rows: Vec<u32>,
    person: Option<Vec<u32>>,
    sensitive: Vec<(Vec<u32>, bool)>,
}

impl Sample {
    pub fn new(dice: &mut Dice, len: usize) -> Self {
        let most = dice.pick(&[1, 2, 4]);
        let rows = dice.column(len, most).iter().map(|rows| rows + 1).collect();
        let people = dice.pick(&[None, None, Some(len as u32 / 3 + 1), Some(len as u32)]);
        let person = people.map(|people| dice.column(len, people));
        let sensitive = (0..dice.pick(&[1, 1, 2])).map(|_| {
            let (values, nulls) = (dice.pick(&[2, 3, 5, 40]), dice.pick(&[0, 0, 3]));
            let code = |_| if dice.below(10) < nulls { NULL } else { dice.below(values) };
            ((0..len).map(code).collect(), dice.pick(&[false, true]))
        });
        Self { rows, person, sensitive: sensitive.collect() }
    }

    pub fn entries(&self) -> Entries<'_> {
        let columns = self.sensitive.iter();
        let sensitive = columns.map(|(codes, ordered)| Sensitive { codes, ordered: *ordered });
        Entries { rows: &self.rows, person: self.person.as_deref(), sensitive: sensitive.collect() }
    }

    pub fn rows_of(&self, class: &[usize]) -> u32 {
        class.iter().map(|&at| self.rows[at]).sum()
    }

    pub fn passes(&self, class: &[usize], table: &[usize], wanted: &Criteria) -> bool {
        let c = if let Some((_, Diversity::Recursive { c })) = wanted.l { c } else { 1.0 };
        let column_passes = |column| {
            let found = self.worst(column, class, table, c);
            wanted.t.is_none_or(|t| found.t <= t + 1e-9)
                && wanted.l.is_none_or(|(l, kind)| match kind {
                    Diversity::Distinct => found.distinct_l >= l,
                    Diversity::Entropy => found.entropy_l >= f64::from(l) - 1e-9,
                    Diversity::Recursive { .. } => found.recursive_l >= l,
                })
        };
        self.size(class) >= wanted.k && (0..self.sensitive.len()).all(column_passes)
    }

    fn size(&self, class: &[usize]) -> u32 {
        let Some(person) = &self.person else { return self.rows_of(class) };
        class.iter().map(|&at| person[at]).collect::<BTreeSet<_>>().len() as u32
    }

    /// The shares of the non-null values, and the share of nulls.
    fn shares(&self, column: usize, class: &[usize]) -> (BTreeMap<u32, f64>, f64) {
        let mut weights = BTreeMap::new();
        for &at in class {
            let own = self.person.as_ref().map_or(1, |person| {
                class.iter().filter(|&&o| person[o] == person[at]).map(|&o| self.rows[o]).sum()
            });
            let weight = f64::from(self.rows[at]) / f64::from(own);
            *weights.entry(self.sensitive[column].0[at]).or_insert(0.0) += weight;
        }
        let nulls = weights.remove(&NULL).unwrap_or(0.0);
        let known: f64 = weights.values().sum();
        weights.values_mut().for_each(|weight| *weight /= known);
        (weights, nulls / (nulls + known))
    }

    fn matching(&self, column: usize, class: &[usize]) -> u32 {
        type Links = [(u32, u32)];
        fn place(who: u32, links: &Links, owner: &mut [u32], seen: &mut BTreeSet<u32>) -> bool {
            links.iter().filter(|link| link.0 == who).any(|&(_, value)| {
                let old = owner[value as usize];
                let free = seen.insert(value) && (old == NULL || place(old, links, owner, seen));
                if free {
                    owner[value as usize] = who;
                }
                free
            })
        }
        let who = |at: usize| self.person.as_ref().map_or(at as u32, |person| person[at]);
        let links = class.iter().map(|&at| (who(at), self.sensitive[column].0[at]));
        let links: Vec<_> = links.filter(|link| link.1 != NULL).collect();
        let people: BTreeSet<_> = links.iter().map(|link| link.0).collect();
        let mut owner = [NULL; 40];
        let placed = |&who: &u32| place(who, &links, &mut owner, &mut BTreeSet::new());
        people.into_iter().filter(placed).count() as u32
    }

    fn worst(&self, column: usize, class: &[usize], table: &[usize], c: f64) -> Worst {
        let ((own, own_nulls), (usual, nulls)) =
            (self.shares(column, class), self.shares(column, table));
        let distinct_l = self.matching(column, class);
        let entropy_l = own.values().map(|p| -p * p.ln()).sum::<f64>().exp();
        let mut r: Vec<_> = own.values().copied().collect();
        r.sort_by(|a, b| b.total_cmp(a));
        let holds = |l: &usize| *l == 1 || r[0] < c * r[l - 1..].iter().sum::<f64>() - 1e-9;
        let recursive_l = (1..=r.len()).rfind(holds).unwrap_or(0) as u32;

        let gaps = usual.iter().map(|(code, q)| own.get(code).unwrap_or(&0.0) - q);
        let distance = if own.is_empty() || usual.len() < 2 {
            0.0
        } else if self.sensitive[column].1 {
            let moved =
                gaps.fold((0.0, 0.0), |(all, sum), gap| (all + (sum + gap).abs(), sum + gap));
            moved.0 / (usual.len() - 1) as f64
        } else {
            gaps.map(f64::abs).sum::<f64>() / 2.0
        };
        Worst {
            distinct_l,
            entropy_l: entropy_l.min(distinct_l.into()),
            recursive_l: recursive_l.min(distinct_l),
            t: distance.max((own_nulls - nulls).abs()),
            possible_l: distinct_l,
        }
    }
}

/// The positions that share each key.
pub fn classes_by<Key: Ord>(len: usize, key: impl Fn(usize) -> Key) -> Vec<Vec<usize>> {
    let mut classes = BTreeMap::<_, Vec<_>>::new();
    (0..len).for_each(|at| classes.entry(key(at)).or_default().push(at));
    classes.into_values().collect()
}

fn random_classes(dice: &mut Dice) -> (Sample, Vec<u32>) {
    let (len, classes) = (4 + dice.below(90) as usize, 1 + dice.below(4));
    let class_of = (0..len as u32).map(|at| if at < classes { at } else { dice.below(classes) });
    let class_of = class_of.collect();
    (Sample::new(dice, len), class_of)
}

/// Gives `work` the entries as the only partition of their table, and its distributions.
fn as_partition<T>(
    entries: &Entries,
    work: impl FnOnce(&Partition, &[&[u64]]) -> Result<T>,
) -> Result<T> {
    entries.check()?;
    let rows: Vec<u64> = entries.rows.iter().map(|&rows| rows.into()).collect();
    let Entries { person, sensitive, .. } = entries.clone();
    let values = sensitive.iter().map(|of| of.codes.iter().map(|code| code.wrapping_add(1)).max());
    let values: Vec<_> = values.map(|values| values.unwrap_or(0) as usize).collect();
    let part = Partition { rows: &rows, person, sensitive, pooled: None };
    work(&part, &part.distributions(&values)?.iter().map(Vec::as_slice).collect::<Vec<_>>())
}

pub fn measure_whole(classes: &[u32], entries: &Entries, c: f64) -> Result<Measures> {
    as_partition(entries, |part, whole| measure(classes, part, whole, c, &Stop::default()))
}

fn worst_of(classes: &[u32], rows: &[u32], person: Option<&[u32]>, codes: &[u32], c: f64) -> Worst {
    let entries = Entries { rows, person, sensitive: vec![Sensitive { codes, ordered: true }] };
    measure_whole(classes, &entries, c).unwrap().sensitive[0]
}

#[test]
fn measures_equal_their_plain_definitions() {
    let mut dice = Dice(1);
    for _ in 0..1500 {
        let (sample, class_of) = random_classes(&mut dice);
        let found = measure_whole(&class_of, &sample.entries(), 2.0).unwrap();
        let classes = classes_by(class_of.len(), |at| class_of[at]);
        let sizes: Vec<u64> = classes.iter().map(|c| sample.size(c).into()).collect();
        assert_eq!(found.people.unwrap_or(found.rows), sizes);
        for (column, found) in found.sensitive.iter().enumerate() {
            let each = classes.iter().map(|c| sample.worst(column, c, &classes.concat(), 2.0));
            let each: Vec<_> = each.collect();
            assert_eq!(Some(found.distinct_l), each.iter().map(|w| w.distinct_l).min());
            assert_eq!(Some(found.recursive_l), each.iter().map(|w| w.recursive_l).min());
            let entropy_l = each.iter().map(|w| w.entropy_l).fold(f64::MAX, f64::min);
            assert!((found.entropy_l - entropy_l).abs() < 1e-7);
            assert!((found.t - each.iter().map(|w| w.t).fold(0.0, f64::max)).abs() < 1e-8);
        }
    }
}

#[test]
fn order_numbering_and_merging_change_no_bit() {
    let mut dice = Dice(2);
    for _ in 0..500 {
        let (sample, class_of) = random_classes(&mut dice);
        let copies = |at: usize| std::iter::repeat_n(at, sample.rows[at] as usize);
        let sources: Vec<_> = (0..class_of.len()).rev().flat_map(copies).collect();
        let spread = |codes: &[u32], recode: &dyn Fn(u32) -> u32| -> Vec<u32> {
            let recode = |code| if code == NULL { NULL } else { recode(code) };
            sources.iter().map(|&at| recode(codes[at])).collect()
        };
        let recoded = |(codes, ordered): &(Vec<u32>, bool)| {
            (spread(codes, &|code| if *ordered { 3 * code } else { code * 7 % 41 }), *ordered)
        };
        let other = Sample {
            rows: vec![1; sources.len()],
            person: sample.person.as_ref().map(|person| spread(person, &|id| !id)),
            sensitive: sample.sensitive.iter().map(recoded).collect(),
        };
        assert_eq!(
            measure_whole(&class_of, &sample.entries(), 1.5),
            measure_whole(&spread(&class_of, &|class| class), &other.entries(), 1.5),
        );
    }
}

#[test]
fn pooled_or_not_a_partition_is_judged_by_the_plain_definitions() {
    let (mut dice, stop) = (Dice(7), &Stop::default());
    for _ in 0..1500 {
        let ((sample, class_of), criteria) = (random_classes(&mut dice), dice.criteria());
        let classes = classes_by(class_of.len(), |at| class_of[at]);
        let passes = |class: &Vec<_>| sample.passes(class, &classes.concat(), &criteria);
        let expected: Vec<_> = classes.iter().map(passes).collect();
        let judged = as_partition(&sample.entries(), |part, whole| {
            let (_, found) = violations(&class_of, part, whole, &criteria, stop)?;
            let Some(person) = part.person else { return Ok(found) };
            let pool = pool(&class_of, part, criteria.l.map_or(0, |(l, _)| l), stop)?;
            let named = person.iter().zip(&pool.witnesses);
            let witnesses: Vec<_> = named.map(|(&id, &is)| if is { id } else { NOBODY }).collect();
            let weights = pool.weights.iter().map(Vec::as_slice).collect();
            let pooled = Some(Pooled { people: &pool.people, weights });
            let pooled = Partition { person: Some(&witnesses), pooled, ..part.clone() };
            assert_eq!(violations(&class_of, &pooled, whole, &criteria, stop)?.1, found);
            Ok(found)
        });
        assert!(judged.unwrap().iter().map(|&found| found == Violation::None).eq(expected));
    }
}

#[test]
fn nulls_and_one_persons_many_values_add_no_diversity() {
    assert_eq!(worst_of(&[0, 0], &[1, 2], None, &[0, NULL], 2.0).distinct_l, 1);
    let blank = Worst { distinct_l: 0, entropy_l: 0.0, recursive_l: 0, t: 0.0, possible_l: 0 };
    assert_eq!(worst_of(&[0], &[3], None, &[NULL], 2.0), blank);
    let one = Worst { distinct_l: 1, entropy_l: 1.0, recursive_l: 1, t: 0.0, possible_l: 1 };
    assert_eq!(worst_of(&[0; 5], &[1; 5], Some(&[9; 5]), &[0, 1, 2, 3, 4], 2.0), one);
}

#[test]
fn boundaries_are_exact() {
    for l in 1..200 {
        let codes: Vec<_> = (0..l as u32).collect();
        assert_eq!(worst_of(&vec![0; l], &vec![3; l], None, &codes, 2.0).entropy_l, l as f64);
    }
    assert_eq!(worst_of(&[0; 5], &[4, 1, 1, 1, 1], None, &[0, 1, 2, 3, 4], 2.0).entropy_l, 4.0);
    assert_eq!(worst_of(&[0; 2], &[55, 50], None, &[0, 1], 1.1).recursive_l, 1);
    let rows = [7, 3, 3, 7].map(|rows| rows * 199_999_999);
    assert_eq!(worst_of(&[0, 0, 1, 1], &rows, None, &[0, 1, 0, 1], 2.0).t, 0.2);
}

#[test]
fn a_million_people_with_values_of_their_own_overflow_nothing() {
    let codes: Vec<u32> = (0..1 << 20).collect();
    let classes: Vec<_> = codes.iter().map(|code| code >> 19).collect();
    let worst = worst_of(&classes, &vec![1; codes.len()], Some(&codes), &codes, 2.0);
    assert_eq!(worst.distinct_l, 1 << 19);
    assert!((worst.t - 0.25).abs() < 1e-6);
}

#[test]
fn malformed_entries_are_refused() {
    let refused = |classes: &[u32], rows: &[u32], codes: &[u32], c| {
        let sensitive = vec![Sensitive { codes, ordered: false }];
        let found = measure_whole(classes, &Entries { rows, person: None, sensitive }, c);
        matches!(found, Err(Error::Invalid(_)))
    };
    assert!(refused(&[], &[], &[], 2.0));
    assert!(refused(&[0], &[0], &[0], 2.0));
    assert!(refused(&[0], &[1], &[], 2.0));
    assert!(refused(&[1, 1], &[1, 1], &[0, 0], 2.0));
    assert!(refused(&[0], &[1], &[NULL - 1], 2.0));
    assert!(refused(&[0, 0], &[u32::MAX, 1], &[0, 0], 2.0));
    assert!(refused(&[0], &[1], &[0], f64::NAN));
}

use std::collections::HashMap;

use arrow_array::types::{Int8Type, Int16Type, UInt8Type, UInt16Type};
use arrow_array::{Array, BinaryViewArray, Float64Array, Int64Array, StringViewArray};

use super::*;
use crate::noise::Source;

type Table = Vec<Vec<Option<i64>>>;

/// Integers, floats and strings in turn, each in two chunks of different lengths.
fn columns(table: &Table) -> Vec<Column> {
    let text = |value: i64| format!("{}{value}", "-".repeat(value.rem_euclid(5) as usize * 9));
    let chunk = |kind: usize, cells: &[Option<i64>]| match kind % 3 {
        0 => Int64Array::from_iter(cells).to_data(),
        1 => StringViewArray::from_iter(cells.iter().map(|cell| cell.map(text))).to_data(),
        _ => Float64Array::from_iter(cells.iter().map(|cell| cell.map(|v| v as f64))).to_data(),
    };
    let column = |(kind, cells): (usize, &Vec<Option<i64>>)| {
        let (head, tail) = cells.split_at(cells.len() / (kind + 2));
        Column::new(&[chunk(kind, head), chunk(kind, tail)]).unwrap()
    };
    table.iter().enumerate().map(column).collect()
}

/// Draws `rows` rows from a pool of `pool`, then plants nulls and values that no sample finds.
fn random_table(rows: usize, pool: u64, domains: &[u64], seed: u64) -> Table {
    let mut random = Source::seeded(seed).stream(0);
    let picks: Vec<usize> = (0..rows).map(|_| random.below(pool) as usize).collect();
    let mut column = |domain: u64| {
        let values: Vec<i64> = (0..pool).map(|_| random.below(domain) as i64 - 3).collect();
        let cell = |&pick: &usize| match random.below(2000) {
            0 => None,
            1 => Some(1_000_000 + random.below(3) as i64),
            _ => Some(values[pick]),
        };
        picks.iter().map(cell).collect()
    };
    domains.iter().map(|&domain| column(domain)).collect()
}

#[test]
fn narrow_integers_of_either_sign_are_told_apart_wherever_they_lie() {
    let mut random = Source::seeded(0).stream(0);
    for (low, span) in [(0, 149), (100, 56), (120, 200), (-100, 201), (32_700, 140), (0, 40_000)] {
        // The rare values are missed by the sample, and may lie anywhere.
        let mut cell = |_| match random.below(3000) {
            0 => None,
            1 => Some(random.word() as i64),
            _ => Some(low + random.below(span) as i64),
        };
        let wide = Int64Array::from_iter((0..60_000).map(&mut cell));
        let narrow: [&dyn Array; 4] = [
            &wide.unary::<_, UInt8Type>(|value| value as u8),
            &wide.unary::<_, Int8Type>(|value| value as i8),
            &wide.unary::<_, UInt16Type>(|value| value as u16),
            &wide.unary::<_, Int16Type>(|value| value as i16),
        ];
        for (array, bits) in narrow.into_iter().zip([0xff, 0xff, 0xffff, 0xffff]) {
            let mut numbers = HashMap::new();
            let number = |cell: Option<i64>| {
                let next = numbers.len() as u32;
                *numbers.entry(cell.map(|value| value & bits)).or_insert(next)
            };
            let found = classes(&[Column::new(&[array.to_data()]).unwrap()], &Stop::default());
            assert!(wide.iter().map(number).eq(found.unwrap().group_ids));
        }
    }
}

#[test]
fn every_path_agrees_with_a_hash_map() {
    let shapes: [(usize, u64, &[u64]); 8] = [
        (1, 1, &[5]),
        (700, 700, &[3, 4, 5]),
        (90_000, 90_000, &[7, 9, 5]),
        (90_000, 60_000, &[5000, 300, 9]),
        (90_000, 200, &[1 << 40, 100, 100, 1 << 20]),
        (40_000, 50, &[1000; 30]),
        (40_000, 30_000, &[1000; 30]),
        (90_000, 80_000, &[1 << 50, 1 << 50]),
    ];
    for (seed, (rows, pool, domains)) in shapes.into_iter().enumerate() {
        let table = random_table(rows, pool, domains, seed as u64);
        let mut numbers = HashMap::new();
        let (mut group_ids, mut counts) = (Vec::new(), Vec::<u32>::new());
        for row in 0..rows {
            let cells: Vec<_> = table.iter().map(|column| column[row]).collect();
            let class = *numbers.entry(cells).or_insert(counts.len());
            counts.resize(numbers.len(), 0);
            counts[class] += 1;
            group_ids.push(class as u32);
        }

        let (columns, stop) = (columns(&table), &Stop::default());
        let found = classes(&columns, stop).unwrap();
        assert_eq!(found.group_ids, group_ids);
        assert_eq!(found.sizes(stop).unwrap(), counts);
        assert_eq!(tally(&columns, stop).unwrap(), (found.first_rows, counts.clone()));
        let expected: Vec<u32> = group_ids.iter().map(|&class| counts[class as usize]).collect();
        assert_eq!(sizes(&columns, stop).unwrap(), expected);
        assert_eq!(smallest(&columns, stop).unwrap(), counts.iter().copied().min());
        counts.sort_unstable();
        let runs = counts.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u64));
        assert!(size_histogram(&columns, stop).unwrap().iter().eq(runs));
    }
}

/// Checks every count of one column against a hash map, and returns whether it was registered.
fn check_column<Cell: Eq + std::hash::Hash>(cells: &[Cell], array: &dyn Array) -> bool {
    let mut seen = HashMap::new();
    let number = |cell| {
        let next = seen.len() as u32;
        *seen.entry(cell).or_insert(next)
    };
    let group_ids: Vec<u32> = cells.iter().map(number).collect();
    let mut counts = vec![0; seen.len()];
    group_ids.iter().for_each(|&class| counts[class as usize] += 1);

    let chunks = [array.slice(0, 4099).to_data(), array.slice(4099, cells.len() - 4099).to_data()];
    let (columns, stop) = (&[Column::new(&chunks).unwrap()], &Stop::default());
    let found = classes(columns, stop).unwrap();
    assert!(found.group_ids == group_ids && found.first_rows.len() == counts.len());
    assert!((0..).zip(&group_ids).all(|(row, &class)| found.first_rows[class as usize] <= row));
    assert!((0..).zip(&found.first_rows).all(|(class, &row)| group_ids[row as usize] == class));
    let expected = group_ids.iter().map(|&class| counts[class as usize]);
    assert!(sizes(columns, stop).unwrap().into_iter().eq(expected));
    assert_eq!(smallest(columns, stop).unwrap(), counts.iter().copied().min());
    let rows: u64 =
        size_histogram(columns, stop).unwrap().iter().map(|(size, n)| u64::from(size) * n).sum();
    assert_eq!(cells.len() as u64, rows);

    let numbered = numbers(columns, stop).unwrap();
    let of_class: Vec<u32> =
        found.first_rows.iter().map(|&r| numbered.of_row[r as usize]).collect();
    assert!(group_ids.iter().map(|&class| &of_class[class as usize]).eq(&numbered.of_row));
    assert!(of_class.iter().all(|&number| (number as usize) < numbered.space));
    assert_eq!(of_class.iter().collect::<std::collections::HashSet<_>>().len(), counts.len());
    let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    assert!(alone.install(|| numbers(columns, stop).unwrap().of_row) == numbered.of_row);
    Classes::registered(columns, stop).unwrap().is_some()
}

/// `rows` IDs of `people`. From row `from` on, one in `rarity` is null, or a byte unlike another.
fn ids(
    (rows, people): (usize, u64),
    (from, rarity): (usize, u64),
    name: impl Fn(u64) -> String,
) -> Vec<Option<Vec<u8>>> {
    let mut random = Source::seeded(people).stream(0);
    let id = |row| {
        let mut id = name(random.below(people)).into_bytes();
        let at = random.below(id.len() as u64) as usize;
        match random.below(6 * rarity) {
            _ if row < from => {}
            0 => return None,
            1 => id[at] ^= 1,
            2 => id.truncate(at),
            3 => id.push(0),
            4 => id.push(1),
            5 => id.extend([0; 256]),
            _ => {}
        }
        Some(id)
    };
    (0..rows).map(id).collect()
}

fn check_ids(ids: &[Option<Vec<u8>>]) -> bool {
    check_column(ids, &BinaryViewArray::from_iter(ids.iter().map(Option::as_ref)))
}

fn scrambled(person: u64) -> u64 {
    person.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[test]
fn ids_of_every_length_are_registered_exactly() {
    for longest in [12, 23, 24, 39, 55, 71, 135] {
        let name = |person: u64| {
            let len = longest - scrambled(person) as usize % 7 * (longest / 8 - 1);
            format!("{:016x}", scrambled(person)).repeat(9)[..len].to_owned()
        };
        assert!(check_ids(&ids((140_000, 20_000), (0, 150), name)));
    }
}

#[test]
fn sorted_ids_are_registered_unless_most_turn_out_distinct() {
    for (people, registered) in [(30_000, true), (250_000, false)] {
        let mut ids =
            ids((300_000, people), (0, 150), |person| format!("{:032x}", scrambled(person)));
        ids.sort_unstable();
        assert_eq!(check_ids(&ids), registered);
    }
}

#[test]
fn sparse_integers_are_registered_exactly() {
    let mut random = Source::seeded(0).stream(0);
    let id = |_| (random.below(9) > 0).then(|| scrambled(random.below(30_000)) as i64);
    let ids: Vec<_> = (0..300_000).map(id).collect();
    assert!(check_column(&ids, &Int64Array::from_iter(&ids)));
}

#[test]
fn numbered_ids_are_coded_by_their_digits_exactly() {
    for prefix in ["patient-", "patient-number-", "patient-of-the-north-wing-"] {
        // The sample does not reach the last rows.
        let ids = ids((500_000, 60_000), (499_950, 1), |person| format!("{prefix}{person}"));
        assert!(!check_ids(&ids));
    }
}

#[test]
fn equal_hashes_are_not_taken_for_equal_rows() {
    let columns = columns(&random_table(5000, 5000, &[100, 100, 100], 0));
    let attempt =
        |mask| hashed::attempt(&columns, None, mask, Goal::Histogram, &[], &Stop::default());
    assert!(attempt(0xff).unwrap().is_none());
    assert!(attempt(u64::MAX >> 1).unwrap().is_some());
}

#[test]
fn a_raised_stop_ends_the_count() {
    let stop = Stop::default();
    stop.raise();
    let columns = columns(&random_table(100, 10, &[5], 0));
    assert_eq!(smallest(&columns, &stop), Err(crate::Error::Interrupted));
}

#[test]
fn strings_that_share_their_bytes_are_told_apart() {
    // Places overlap, and a value lies in several. Each chunk has other bytes in the same places.
    let mut random = Source::seeded(5).stream(0);
    let (mut cells, mut chunks) = (Vec::new(), Vec::new());
    for bytes in [b"ab".repeat(20), b"ba".repeat(20), b"abc".repeat(14)] {
        let mut builder = arrow_array::builder::BinaryViewBuilder::new();
        let block = builder.append_block(bytes.clone().into());
        for _ in 0..20_000 {
            let (start, len) = (random.below(20) as usize, 10 + random.below(8) as usize);
            let cell = (random.below(50) > 0).then(|| bytes[start..start + len].to_vec());
            match cell {
                Some(_) => builder.try_append_view(block, start as u32, len as u32).unwrap(),
                None => builder.append_null(),
            }
            cells.push(cell);
        }
        chunks.push(builder.finish().to_data());
    }
    let mut numbers = HashMap::new();
    let number = |cell| {
        let next = numbers.len() as u32;
        *numbers.entry(cell).or_insert(next)
    };
    let expected: Vec<u32> = cells.into_iter().map(number).collect();
    let found = classes(&[Column::new(&chunks).unwrap()], &Stop::default()).unwrap();
    assert_eq!(found.group_ids, expected);
}

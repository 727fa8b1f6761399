use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;

use super::*;
use crate::noise::Source;

type Rows = Vec<(u64, Vec<String>)>;

const DIALECT: Dialect = Dialect { separator: b',', quote: Some(b'"'), end_of_line: b'\n' };

/// The same rules, a character at a time. It gives `None` for a text with any fault.
fn by_hand(text: &[u8]) -> Option<Rows> {
    let mut rest = std::str::from_utf8(text).ok()?.chars().peekable();
    let (mut rows, mut row, mut line, mut first) = (Vec::new(), Vec::new(), 2, 2);
    while rest.peek().is_some() {
        let (mut cell, mut outside) = (String::new(), String::new());
        while rest.next_if_eq(&' ').is_some() {}
        let is_quoted = rest.next_if_eq(&'"').is_some();
        if is_quoted {
            while let Some(each) =
                Some(rest.next()?).filter(|&c| c != '"').or_else(|| rest.next_if_eq(&'"'))
            {
                line += u64::from(each == '\n');
                cell.push(each);
            }
        }
        outside.extend(std::iter::from_fn(|| rest.next_if(|&each| each != ',' && each != '\n')));
        let is_last = rest.next()? == '\n';
        let outside = outside.strip_suffix('\r').filter(|_| is_last).unwrap_or(&outside);
        if is_quoted && outside.contains(|each| each != ' ') {
            return None;
        }
        row.push((cell + outside).trim_matches(' ').to_owned());
        if is_last {
            if row.len() > 3 {
                return None;
            }
            row.resize(3, String::new());
            if row.iter().any(|cell| !cell.is_empty()) {
                rows.push((first, row.clone()));
            }
            (line, first, row) = (line + 1, line + 1, Vec::new());
        }
    }
    Some(rows)
}

fn in_blocks(text: &[u8], size: usize) -> Result<Rows, Fault> {
    let header = ["x", "y", "z"].map(String::from).into();
    let mut reader = Reader::new(DIALECT, header, vec![0, 1, 2], true, 2).unwrap();
    let (mut batches, mut rows) = (Vec::new(), Rows::new());
    for block in text.chunks(size) {
        batches.extend(reader.read(block)?);
        while reader.is_behind {
            batches.extend(reader.read(&[])?);
        }
    }
    reader.finish()?;
    for batch in batches {
        batch.iter().for_each(|column| column.to_data().validate_full().unwrap());
        for (at, &line) in batch[3].as_primitive::<UInt64Type>().values().iter().enumerate() {
            let cells = batch[..3].iter().map(|column| column.as_string_view().value(at).into());
            rows.push((line, cells.collect()));
        }
    }
    let last = rows.iter().rev().take(LAST_ROWS).map(|(line, _)| line);
    assert!(reader.last_rows.iter().rev().map(|(line, _)| line).eq(last));
    Ok(rows)
}

/// Checks the text whole and in blocks of that size, and gives whether it is well formed.
fn reads_as_by_hand(text: &[u8], size: usize) -> bool {
    let (whole, expected) = (in_blocks(text, usize::MAX), by_hand(text));
    assert_eq!(whole.as_ref().ok(), expected.as_ref(), "{:?}", String::from_utf8_lossy(text));
    assert_eq!(in_blocks(text, size), whole);
    expected.is_some()
}

fn dice() -> impl FnMut(usize) -> usize {
    let mut stream = Source::seeded(1).stream(0);
    move |bound| stream.below(bound as u64) as usize
}

#[test]
fn random_text_reads_as_it_does_by_hand_wherever_it_is_cut() {
    let tidy =
        ["a", "é", "a long cell of text", ",", "\n", "\n", "\r\n", " ", "\0", "\n\"a,\n\"\"\","];
    let wild: Vec<&[u8]> =
        tidy.iter().map(|part| part.as_bytes()).chain([&b"\""[..], b"\r", b"\xff"]).collect();
    let (mut below, mut well_formed) = (dice(), 0);
    for _ in 0..20_000 {
        let kinds = tidy.len() + below(4);
        let mut text: Vec<u8> = (0..below(80)).flat_map(|_| wild[below(kinds)].to_vec()).collect();
        text.push(b'\n');
        well_formed += usize::from(reads_as_by_hand(&text, 1 + below(100)));
    }
    assert!((4_000..16_000).contains(&well_formed), "{well_formed}");
}

#[test]
fn regular_rows_read_as_they_do_by_hand_with_any_byte_changed() {
    let bare = ["", "", "a", "é", " b ", "twelve bytes", "thirteen byte", "a long cell of text"];
    let quoted = ["\"\"", "\"a,b\"", "\" \"\" \"", "\"a long, \"\"quoted\"\" cell\""];
    let (cells, mut below) = ([&bare[..], &quoted].concat(), dice());
    let (mut well_formed, mut regular) = (0, 0);
    for _ in 0..20_000 {
        let (kinds, end) = (1 + below(cells.len()), ["\n", "\r\n"][below(2)]);
        let mut text = Vec::new();
        for _ in 0..1 + below(60) {
            text.extend(([(); 3].map(|()| cells[below(kinds)]).join(",") + end).bytes());
        }
        for _ in 0..below(3) {
            let at = below(text.len() - 1);
            text[at] = b"\",\n\r a"[below(6)];
        }
        regular += usize::from(regular::find((&text, 0), DIALECT, 3, &mut [0; 300]) > 0);
        well_formed += usize::from(reads_as_by_hand(&text, 1 + below(1000)));
    }
    assert!((8_000..18_000).contains(&well_formed), "{well_formed}");
    assert!((8_000..18_000).contains(&regular), "{regular}");
}

#[test]
fn a_fault_has_its_cause_and_line() {
    let long = [&b"a\nb,"[..], &vec![b'c'; MOST_CELL_BYTES + 1], b"\n"].concat();
    let cases: [(&[u8], Cause, u64); 6] = [
        (b"\"a\nb\"\n1,2,3,\n", Cause::ExtraCells, 4),
        (b"a\n\"b\"c\n", Cause::StrayQuote, 3),
        (b"a\n\"b\nc\n", Cause::StrayQuote, 3),
        (b"a\n\nb\xe9\n", Cause::NotUtf8, 4),
        (&long, Cause::LongCell(1), 3),
        (&vec![b'a'; MOST_ROW_BYTES + 1], Cause::LongRow, 2),
    ];
    for (text, cause, line) in cases {
        assert_eq!(in_blocks(text, usize::MAX), Err(Fault { cause, line }));
    }
}

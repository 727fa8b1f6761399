//! From spans of the text as it was searched, back to the cells. The spans are in order.

use std::ops::Range;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{Array, StringViewArray};
use foldhash::HashMap;

use super::json::{Json, Token, escaped, is_number};
use super::{Given, Spans, by_rows, cell};
use crate::error::require;
use crate::{Result, Stop};

/// Each of `rows`, and which of the spans are its own.
fn spans_by_row(spans: Given, rows: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
    let mut next = spans.row.partition_point(|&row| (row as usize) < rows.start);
    rows.map(move |row| {
        let first = next;
        next += spans.row[first..].iter().take_while(|&&other| other as usize == row).count();
        (row, first..next)
    })
}

/// The spans in characters of the cells as they are written.
pub fn locate(text: &StringViewArray, spans: Given, stop: &Stop) -> Result<Spans> {
    let spans = spans.in_order()?;
    let parts = by_rows(text, stop, |rows| {
        let mut located = Spans::default();
        for (row, own) in spans_by_row(spans, rows).filter(|(_, own)| !own.is_empty()) {
            let cell = cell(text, row);
            let json = Json::of(cell);
            let (mut bytes, mut characters) = (0, 0);
            let mut advance = |to: usize| {
                characters += cell[bytes..to].chars().count();
                bytes = to;
                characters
            };
            for at in own {
                let span = match &json {
                    Some(json) => json.origin(spans.within(at, &json.text)?),
                    None => spans.within(at, cell)?,
                };
                located.push(row, advance(span.start)..advance(span.end), 0);
            }
        }
        Ok(located)
    })?;
    Ok(Spans::joined(parts))
}

/// The cells with one of `new` in each span, in chunks that share no byte with `text`.
pub fn replace(
    text: &StringViewArray,
    spans: Given,
    new: &StringViewArray,
    stop: &Stop,
) -> Result<Vec<StringViewArray>> {
    let spans = spans.in_order()?;
    require(new.len() == spans.row.len(), "Each span needs one replacement.")?;
    by_rows(text, stop, |rows| {
        let mut cells = StringViewBuilder::with_capacity(rows.len());
        let (mut edits, mut edited) = (Vec::new(), String::new());
        for (row, own) in spans_by_row(spans, rows) {
            if own.is_empty() || text.is_null(row) {
                cells.append_option(text.is_valid(row).then(|| text.value(row)));
                continue;
            }
            let (old, json) = (text.value(row), Json::of(text.value(row)));
            edits.clear();
            for at in own {
                let span = spans.within(at, json.as_ref().map_or(old, |json| &json.text))?;
                edits.push((span, cell(new, at)));
            }
            match json {
                Some(json) => apply(old, &within_scalars(&json, &edits), &mut edited),
                None => apply(old, &edits, &mut edited),
            }
            cells.append_value(&edited);
        }
        Ok(cells.finish())
    })
}

fn apply(text: &str, edits: &[(Range<usize>, impl AsRef<str>)], edited: &mut String) {
    let mut done = 0;
    edited.clear();
    for (span, new) in edits {
        edited.extend([&text[done..span.start], new.as_ref()]);
        done = span.end;
    }
    edited.push_str(&text[done..]);
}

/// Edits of the cell that keep it valid: they change only the insides of strings, and whole numbers.
fn within_scalars(json: &Json, mut edits: &[(Range<usize>, &str)]) -> Vec<(Range<usize>, String)> {
    let mut safe = Vec::new();
    // For each new key, the old keys that became it.
    let mut keys: HashMap<String, HashMap<&str, usize>> = HashMap::default();
    for scalar in json.scalars.iter().filter(|scalar| !scalar.span.is_empty()) {
        let Range { start, end } = scalar.span;
        edits = &edits[edits.iter().take_while(|(span, _)| span.end <= start).count()..];
        let own = &edits[..edits.iter().take_while(|(span, _)| span.start < end).count()];
        let Some((_, first)) = own.first() else { continue };
        if scalar.token == Token::Number {
            let quoted = format!("\"{}\"", escaped(first, 1));
            let new = if is_number(first.as_bytes()) { first } else { quoted.as_str() };
            safe.push((json.origin(start..end), escaped(new, scalar.depth)));
            continue;
        }
        let own = own.iter().map(|(span, new)| (span.start.max(start)..span.end.min(end), *new));
        let depth = scalar.depth + 1;
        safe.extend(own.clone().map(|(span, new)| (json.origin(span), escaped(new, depth))));
        if scalar.token == Token::Key {
            // Of two equal keys a parser keeps one, so those that were distinct are numbered.
            let (old, mut new) = (&json.text[start..end], String::new());
            let own = Vec::from_iter(own.map(|(at, new)| (at.start - start..at.end - start, new)));
            apply(old, &own, &mut new);
            let others = keys.entry(new).or_default();
            let next = others.len() + 1;
            if let number @ 2.. = *others.entry(old).or_insert(next) {
                safe.push((json.origin(end..end), format!(" {number}")));
            }
        }
    }
    safe
}

//! Tables for a phone: aligned if they are narrow, and otherwise one record after another.

use super::{Code, Document, Style};

/// Monospaced characters that fit across a phone.
const WIDEST: usize = 36;
const GAP: &str = "  ";
/// A heading is repeated for every row, so a long one would multiply the text.
const LONGEST_REPEATED_HEADING: usize = 60;

pub(super) fn write(out: &mut Document, rows: &[Vec<Document>]) {
    let Some((headings, records)) = rows.split_first() else { return };
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|c| c.text.chars().count()).max();
    let widths: Vec<_> = (0..headings.len()).filter_map(width).collect();
    // A code block could not show a link.
    let has_link = rows.iter().flatten().flat_map(|cell| &cell.styles).any(|(_, style)| style.link.is_some());
    if !has_link && widths.iter().map(|width| width + GAP.len()).sum::<usize>() <= WIDEST + GAP.len() {
        aligned(out, rows, &widths);
    } else if records.is_empty()
        || widths.is_empty()
        || headings.iter().any(|h| h.text.len() > LONGEST_REPEATED_HEADING)
    {
        listed(out, &[], rows);
    } else {
        listed(out, headings, records);
    }
}

fn aligned(out: &mut Document, rows: &[Vec<Document>], widths: &[usize]) {
    let line = |row: &Vec<Document>| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, &width)| format!("{:width$}", cell.text)).collect();
        cells.join(GAP).trim_end().to_owned()
    };
    let block = Style { code: Some(Code::Block { language: "".into() }), ..Style::default() };
    out.push(&rows.iter().map(line).collect::<Vec<_>>().join("\n"), &block);
}

fn listed(out: &mut Document, headings: &[Document], records: &[Vec<Document>]) {
    let mut separator = "";
    for record in records {
        for (column, cell) in record.iter().enumerate() {
            out.push(std::mem::replace(&mut separator, "\n"), &Style::default());
            if let Some(heading) = headings.get(column).filter(|heading| !heading.text.is_empty()) {
                out.push(&format!("{}:", heading.text), &Style { bold: true, ..Style::default() });
                out.push(" ", &Style::default());
            }
            cell.spans(0..cell.text.len()).iter().for_each(|span| out.push(span.text, span.style));
        }
        separator = "\n\n";
    }
}

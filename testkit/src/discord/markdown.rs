//! Discord's Markdown, by its "Markdown Text 101" article.

/// The text that a reader sees. Discord refuses no markup, so an error is a mark that it would show as it is.
pub fn visible(markup: &str) -> Result<String, String> {
    let (mut text, mut in_fence, mut quoted_fence) = (Vec::new(), false, false);
    for line in markup.split('\n') {
        let unquoted = line.strip_prefix("> ").filter(|_| !in_fence || quoted_fence);
        if !in_fence {
            quoted_fence = unquoted.is_some();
        }
        let line = unquoted.unwrap_or(line);
        in_fence ^= line.matches("```").count() % 2 == 1;
        text.push(line);
    }
    Ok(inline(&text.join("\n"))?.replace('\u{200B}', ""))
}

fn inline(mut rest: &str) -> Result<String, String> {
    let (mut text, mut open) = (String::new(), Vec::new());
    while let Some(first) = rest.chars().next() {
        let starting = |marks: &[&'static str]| marks.iter().copied().find(|mark| rest.starts_with(mark));
        let starts_line = text.is_empty() || text.ends_with('\n');
        if let Some(escaped) =
            rest.strip_prefix('\\').and_then(|it| it.chars().next()).filter(char::is_ascii_punctuation)
        {
            text.push(escaped);
            rest = &rest[2..];
        } else if let Some(fence) = starting(&["```", "``", "`"]) {
            let (code, after) = rest[fence.len()..].split_once(fence).ok_or(format!("{fence} is not closed"))?;
            text += match code.split_once('\n').filter(|_| fence == "```") {
                Some((language, code)) if !language.contains(' ') => code.strip_suffix('\n').unwrap_or(code),
                _ if fence == "``" => code.trim(),
                _ => code,
            };
            rest = after;
        } else if starting(&["<http://", "<https://"]).is_some() {
            let (address, after) = rest[1..].split_once('>').ok_or("an address is not closed")?;
            text += address;
            rest = after;
        } else if let Some(address) = rest.strip_prefix("](<").filter(|_| open.last() == Some(&"[")) {
            open.pop();
            rest = address.split_once(">)").ok_or("a link is not closed")?.1;
        } else if let Some(mark) = starting(&["***", "**", "*", "__", "_", "~~", "||", "["]) {
            if mark != "[" && open.last() == Some(&mark) {
                open.pop();
            } else {
                open.push(mark);
            }
            rest = &rest[mark.len()..];
        } else if let Some(mark) =
            starting(&["# ", "## ", "### ", "-# ", ">>> "]).filter(|_| starts_line && open.is_empty())
        {
            rest = &rest[mark.len()..];
        } else {
            text.push(first);
            rest = &rest[first.len_utf8()..];
        }
    }
    open.pop().map_or(Ok(text), |mark| Err(format!("{mark} is not closed")))
}

//! Java's files of properties.

use amoro_api::Properties;

/// All that Java takes for white space within a line.
const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// Each entry with the text that it came from. Comments and blank lines have no entry.
fn entries(text: &str) -> impl Iterator<Item = (Option<(String, String)>, String)> {
    let mut lines = text.lines();
    std::iter::from_fn(move || {
        let mut raw = lines.next()?.to_owned();
        let mut line = raw.trim_start_matches(BLANKS).to_owned();
        if line.is_empty() || line.starts_with(['#', '!']) {
            return Some((None, raw));
        }
        let mut is_continued = continues(&line);
        while is_continued {
            let next = lines.next().unwrap_or_default();
            line.pop();
            line.push_str(next.trim_start_matches(BLANKS));
            raw.extend(["\n", next]);
            is_continued = continues(next);
        }
        let mut is_escaped = false;
        let ends_key = |c: char| {
            let ends = !is_escaped && (c == '=' || c == ':' || BLANKS.contains(&c));
            is_escaped = !is_escaped && c == '\\';
            ends
        };
        let (key, rest) = line.split_at(line.find(ends_key).unwrap_or(line.len()));
        let value = rest
            .trim_start_matches(BLANKS)
            .strip_prefix(['=', ':'])
            .unwrap_or(rest)
            .trim_start_matches(BLANKS);
        Some((Some((unescape(key), unescape(value))), raw))
    })
}

/// Whether it ends in a backslash that is not escaped itself.
fn continues(line: &str) -> bool {
    (line.len() - line.trim_end_matches('\\').len()) % 2 == 1
}

fn unescape(text: &str) -> String {
    let mut units = Vec::new();
    let mut rest = text.chars();
    while let Some(next) = rest.next() {
        match (next, (next == '\\').then(|| rest.next()).flatten()) {
            (_, Some('u')) => {
                units.extend(u16::from_str_radix(&String::from_iter(rest.by_ref().take(4)), 16))
            }
            (_, Some(letter @ ('t' | 'n' | 'f' | 'r'))) => {
                units.extend("tn_fr".find(letter).map(|at| 9 + at as u16))
            }
            (_, Some(plain)) | (plain, None) => {
                units.extend(plain.encode_utf16(&mut [0; 2]).iter())
            }
        }
    }
    String::from_utf16_lossy(&units)
}

fn escape(text: &str, is_key: bool) -> String {
    let escape = |(at, unit): (usize, u16)| match u8::try_from(unit).map(char::from) {
        Ok(c @ ('\\' | '=' | ':' | '#' | '!')) => format!("\\{c}"),
        Ok(' ') if is_key || at == 0 => "\\ ".into(),
        Ok(c @ ' '..='~') => c.into(),
        _ => format!("\\u{unit:04X}"),
    };
    text.encode_utf16().enumerate().map(escape).collect()
}

/// Java writes Latin-1, and ends a line in any of three ways.
fn decode(file: &[u8]) -> String {
    String::from_iter(file.iter().copied().map(char::from))
        .replace("\r\n", "\n")
        .replace('\r', "\n")
}

pub(crate) fn parse(file: &[u8]) -> Properties {
    entries(&decode(file)).filter_map(|(entry, _)| entry).collect()
}

/// `file` with these keys set or removed, and all else as it was.
pub(crate) fn edit(file: &[u8], changes: &[(String, Option<String>)]) -> Vec<u8> {
    let text = decode(file);
    let mut lines = Vec::new();
    let is_changed = |entry: &(String, String)| changes.iter().any(|(key, _)| *key == entry.0);
    lines.extend(
        entries(&text)
            .filter(|(entry, _)| !entry.as_ref().is_some_and(is_changed))
            .map(|(_, raw)| raw),
    );
    for (key, value) in std::collections::BTreeMap::from_iter(changes.iter().cloned()) {
        lines
            .extend(value.map(|value| format!("{}={}", escape(&key, true), escape(&value, false))));
    }
    lines.iter().flat_map(|line| line.chars().chain(['\n'])).map(|c| c as u8).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_what_java_takes_and_keeps_what_it_does_not_change() {
        let file = b"# note\r\na\\:b = c\\\r\n   d\nt : \\u00e9\\t\xe9\nbare\n";
        let expected = [("a:b", "cd"), ("t", "\u{e9}\t\u{e9}"), ("bare", "")];
        assert_eq!(parse(file), expected.map(|(key, value)| (key.into(), value.into())).into());
        let odd = " x=\\\n\u{1f600}";
        let edited = edit(file, &[("bare".into(), None), (odd.into(), Some(odd.into()))]);
        assert!(edited.starts_with(b"# note\na\\:b = c\\\n   d\nt : \\u00e9\\t\xe9\n"));
        assert_eq!((parse(&edited)[odd].as_str(), parse(&edited).len()), (odd, 3));
    }

    #[test]
    fn lines_and_blanks_are_javas() {
        let expected = [("a", "bc"), ("d", "\u{a0}e"), ("f\u{85}g", "")];
        assert_eq!(
            parse(b"a=b\\\r c\rd=\xa0e\nf\x85g"),
            expected.map(|(key, value)| (key.into(), value.into())).into()
        );
        // The line that was added once continued the last one.
        assert_eq!(parse(&edit(b"a=b\\\r", &[("c".into(), Some("d".into()))]))["c"], "d");
    }

    #[test]
    fn fuzz_an_edit_changes_one_key() {
        let sample =
            b"# note\r\n! more\\\na\\:b = c\\\r\n   d\\\\\nt : \\u00e9\\t\xe9\n\\\nbare\nkey=old\\";
        amoro_fuzz::fuzz(&[sample], |file| {
            let mut expected = parse(file);
            expected.insert("key".into(), "new".into());
            assert_eq!(parse(&edit(file, &[("key".into(), Some("new".into()))])), expected);
            Ok::<_, ()>(())
        });
    }
}

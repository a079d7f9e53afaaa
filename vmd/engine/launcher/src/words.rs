//! Splits `@argfiles` and environment variables into arguments.

use std::iter::Peekable;
use std::str::Chars;

/// Splits a variable such as `JAVA_TOOL_OPTIONS` at white space outside quotes. `None` if a quote is left open.
pub fn split_variable(text: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    for character in text.chars() {
        match quote {
            Some(open) if character == open => quote = None,
            None if character.is_ascii_whitespace() => words.extend(word.take()),
            None if matches!(character, '"' | '\'') => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

/// Splits an argument file. `#` starts a comment; inside quotes a backslash escapes, or continues the line.
pub fn split_file(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut characters = text.trim_start_matches('\u{feff}').chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '#' => {
                word = None;
                while characters.next_if(|next| !matches!(next, '\n' | '\r')).is_some() {}
            }
            '"' | '\'' => read_quoted(&mut characters, character, word.get_or_insert_default()),
            _ if character.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}

/// Reads to the closing quote, or to the end of the line.
fn read_quoted(characters: &mut Peekable<Chars>, quote: char, word: &mut String) {
    while let Some(character) = characters.next_if(|next| !matches!(next, '\n' | '\r')) {
        match character {
            '\\' => match characters.next() {
                Some('\n' | '\r') => while characters.next_if(char::is_ascii_whitespace).is_some() {},
                Some('n') => word.push('\n'),
                Some('r') => word.push('\r'),
                Some('t') => word.push('\t'),
                Some('f') => word.push('\x0c'),
                other => word.extend(other),
            },
            _ if character == quote => return,
            _ => word.push(character),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_keep_quoted_spaces() {
        assert_eq!(split_variable(" -Da='x y'  -Db=\"it's\" ''").unwrap(), ["-Da=x y", "-Db=it's", ""]);
        assert_eq!(split_variable("-Da='x"), None);
    }

    #[test]
    fn files_take_comments_escapes_and_windows_line_ends() {
        let text = "\u{feff}# note\r\n-cp \"a dir/é:\\\r\n    b\" # more\r\n\r\n-Dx=c:\\d '-Dy=\\t#' \"open\nMain";
        assert_eq!(split_file(text), ["-cp", "a dir/é:b", "-Dx=c:\\d", "-Dy=\t#", "open", "Main"]);
    }
}

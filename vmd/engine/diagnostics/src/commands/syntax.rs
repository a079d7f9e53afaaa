//! What a diagnostic command takes: parsing its line, and describing it for `help` and the management bean.

use std::fmt::Write;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// `-name` or `-name=false`.
    Switch,
    /// `name=3`.
    Number,
    /// `name=text`.
    Text,
    /// Known by its position.
    Optional,
    Required,
}

pub struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub description: &'static str,
}

impl Parameter {
    pub fn is_positional(&self) -> bool {
        matches!(self.kind, Kind::Optional | Kind::Required)
    }

    pub fn type_name(&self) -> &'static str {
        match self.kind {
            Kind::Switch => "BOOLEAN",
            Kind::Number => "INT",
            _ => "STRING",
        }
    }
}

#[derive(Debug, Default)]
pub struct Arguments(Vec<(&'static str, String)>);

impl Arguments {
    pub fn parse(parameters: &[Parameter], line: &str) -> Result<Arguments, String> {
        let mut arguments = Arguments::default();
        let mut positions = parameters.iter().filter(|parameter| parameter.is_positional());
        for word in split(line)? {
            let (key, value) = word.split_once('=').map_or((&*word, None), |(key, value)| (key, Some(value)));
            let option = parameters.iter().find(|parameter| parameter.name == key && !parameter.is_positional());
            let Some(option) = option else {
                let position = positions.next().filter(|_| !word.starts_with('-'));
                let position = position.ok_or(format!("Unknown argument '{key}' in diagnostic command."))?;
                let named = value.filter(|_| key == position.name).map(str::to_owned);
                arguments.0.push((position.name, named.unwrap_or(word)));
                continue;
            };
            match (option.kind, value.map(str::to_ascii_lowercase).as_deref()) {
                (Kind::Switch, None | Some("true" | "false")) | (Kind::Text, _) => {}
                (Kind::Number, Some(number)) if number.parse::<i64>().is_ok() => {}
                _ => return Err(format!("The value of '{key}' must be of type {}.", option.type_name())),
            }
            arguments.0.push((option.name, value.unwrap_or_default().to_owned()));
        }
        match positions.find(|parameter| parameter.kind == Kind::Required) {
            Some(missing) => Err(format!("The argument '{}' is mandatory.", missing.name)),
            None => Ok(arguments),
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.iter().rfind(|(given, _)| *given == name).map(|(_, value)| value.as_str())
    }

    pub fn switch(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| !value.eq_ignore_ascii_case("false"))
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.text(name)?.parse().ok()
    }
}

/// Splits at spaces outside quotes, and drops the quotes.
fn split(line: &str) -> Result<Vec<String>, String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for character in line.chars() {
        match (quote, character) {
            (None, ' ') => words.extend(word.take()),
            (None, '"' | '\'') => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            (Some(open), _) if open == character => quote = None,
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    if quote.is_none() { Ok(words) } else { Err("Format error in diagnostic command arguments".into()) }
}

/// The part of `help NAME` from "Syntax" on.
pub fn describe(name: &str, parameters: &[Parameter]) -> String {
    let (positional, options): (Vec<_>, Vec<_>) = parameters.iter().partition(|parameter| parameter.is_positional());
    let mut text = format!("Syntax : {name}{}", if options.is_empty() { "" } else { " [options]" });
    for Parameter { name, kind, .. } in &positional {
        text += &if *kind == Kind::Required { format!(" <{name}>") } else { format!(" [<{name}>]") };
    }
    text.push('\n');
    for (heading, group) in [("Arguments:", positional), ("Options: (written as <key> or <key>=<value>)", options)] {
        if !group.is_empty() {
            let _ = writeln!(text, "\n{heading}");
        }
        for parameter @ Parameter { name, kind, description } in group {
            let optional = if *kind == Kind::Required { "" } else { "[optional]" };
            let _ = writeln!(text, "\t{name} : {optional} {description} ({})", parameter.type_name());
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Arguments, String> {
        let parameters = [("file", Kind::Required), ("-all", Kind::Switch), ("-gz", Kind::Number)];
        Arguments::parse(&parameters.map(|(name, kind)| Parameter { name, kind, description: "" }), line)
    }

    #[test]
    fn options_and_quoted_positions_mix() {
        let arguments = parse("-gz=3  \"/a b/x=y\" -all").unwrap();
        assert_eq!((arguments.text("file"), arguments.number("-gz")), (Some("/a b/x=y"), Some(3)));
        assert_eq!(parse("file=a=b").unwrap().text("file"), Some("a=b"));
        assert!(arguments.switch("-all") && !parse("f -all=false").unwrap().switch("-all"));
    }

    #[test]
    fn mistakes_are_refused() {
        for line in ["", "a b", "-al", "-all -al", "f -gz", "f -gz=x", "f -all=maybe", "'f"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}

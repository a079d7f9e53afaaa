//! One description of a tool gives its help text, its man page and its shell completions.

use std::fmt::Write;

use crate::cli::{Result, usage};

/// An option as it is written, and what it does.
pub(crate) type Entry = (&'static str, &'static str);

pub(crate) struct Manual {
    pub name: &'static str,
    pub summary: &'static str,
    pub synopses: &'static [&'static str],
    pub options: &'static [Entry],
}

const COMMON_OPTIONS: &[Entry] = &[
    ("--json", "print one JSON object per line"),
    ("-JOPTION", "accepted for the sake of scripts: there is no JVM to pass it to"),
    ("--help", "print this help"),
    ("--version", "print the version"),
    ("--man", "print the man page"),
    ("--completions SHELL", "print completions for bash, zsh or fish"),
];

const ENVIRONMENT: &[Entry] = &[
    ("VMD_ADDR", "the daemon to ask when no host is named; else the local one, if it runs"),
    ("VMD_TOKEN", "the secret for a daemon on TCP"),
    ("VMD_CA", "the file with the certificate to trust on TCP"),
];

const VMID: &str = "VMID is a pid, a service's name or a part of a main class, optionally followed by @HOST:PORT.";

impl Manual {
    fn all_options(&self) -> impl Iterator<Item = &Entry> {
        self.options.iter().chain(COMMON_OPTIONS)
    }

    fn vmid_note(&self) -> Option<&'static str> {
        self.synopses.iter().any(|synopsis| synopsis.contains("VMID")).then_some(VMID)
    }

    /// jhat reads files, and asks no daemon.
    fn environment(&self) -> &'static [Entry] {
        if self.name == "jhat" { &[("TMPDIR", "where a gzipped dump is unpacked")] } else { ENVIRONMENT }
    }

    pub fn help(&self) -> String {
        let mut text = format!("{}: {}\n\nUsage:\n", self.name, self.summary);
        text.extend(self.synopses.iter().map(|synopsis| format!("  {} {synopsis}\n", self.name)));
        text.extend(self.vmid_note().map(|note| format!("\n{note}\n")));
        let line = |(name, meaning): &Entry| format!("  {name:<22} {meaning}\n");
        text += "\nOptions:\n";
        text.extend(self.all_options().map(line));
        text += "\nEnvironment:\n";
        text.extend(self.environment().iter().map(line));
        text
    }

    pub fn man_page(&self) -> String {
        let Self { name, summary, .. } = self;
        let mut page = format!(".TH {} 1 \"\" \"vmd {}\"\n", name.to_uppercase(), env!("CARGO_PKG_VERSION"));
        let _ = write!(page, ".SH NAME\n{name} - {summary}\n.SH SYNOPSIS\n.nf\n");
        page.extend(self.synopses.iter().map(|synopsis| format!("\\fB{name}\\fR {synopsis}\n")));
        page += ".fi\n";
        page.extend(self.vmid_note().map(|note| format!(".PP\n{note}\n")));
        let item = |(name, meaning): &Entry| format!(".TP\n\\fB{name}\\fR\n{meaning}\n");
        page += ".SH OPTIONS\n";
        page.extend(self.all_options().map(item));
        page += ".SH ENVIRONMENT\n";
        page.extend(self.environment().iter().map(item));
        page +=
            ".SH EXIT STATUS\n0 on success. On a failure 1, with one line on standard error that names the cause.\n";
        page.replace('-', "\\-")
    }

    /// Completes options, and otherwise the pids of local JVMs and file names.
    pub fn completions(&self, shell: &str) -> Result<String> {
        let name = self.name;
        let is_placeholder = |letter: char| letter.is_ascii_uppercase() || matches!(letter, ' ' | '[');
        let mut words: Vec<_> = self
            .all_options()
            .filter(|(option, _)| option.starts_with('-') && !option.starts_with("-J"))
            .map(|(option, _)| &option[..option[2..].find(is_placeholder).map_or(option.len(), |end| end + 2)])
            .collect();
        words.dedup();
        let words = words.join(" ");
        Ok(match shell {
            "bash" => format!(
                "_vmd_{name}() {{\n    local word=${{COMP_WORDS[COMP_CWORD]}} choices='{words}'\n    \
                 [[ $word == -* ]] || choices=$(jps -q 2>/dev/null)\n    \
                 mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\")\n}}\n\
                 complete -o default -F _vmd_{name} {name}\n"
            ),
            "zsh" => format!(
                "#compdef {name}\nif [[ $PREFIX == -* ]]; then\n    compadd -- {words}\nelse\n    \
                 compadd -- $(jps -q 2>/dev/null) || _files\nfi\n"
            ),
            "fish" => format!(
                "complete -c {name} -a '{words}'\n\
                 complete -c {name} -a '(jps 2>/dev/null | string replace \" \" \\t)'\n"
            ),
            _ => return usage(format_args!("no completions for '{shell}': choose bash, zsh or fish")),
        })
    }
}

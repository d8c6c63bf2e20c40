//! What a command line says of a process. Nothing of it is kept but an entry script's path.

use std::{ffi::OsString, path::Path};

const SHELLS: &[&str] = &["sh", "ash", "bash", "dash", "zsh", "ksh", "fish", "busybox"];
const LAUNCHERS: &[&str] = &["env", "nice", "nohup", "pnpm", "setsid", "stdbuf", "timeout", "uv", "uvx"];
const NODE_LAUNCHERS: &[&str] =
    &["npx", "npx-cli.js", "npm", "npm-cli.js", "pnpm", "pnpm.cjs", "yarn", "yarn.js"];

/// How one kind of interpreter reads its options.
struct Interpreter {
    names: &'static [&'static str],
    /// The options that give the program some other way than as a file. Letters may be run together.
    inline_letters: &'static str,
    inline_options: &'static [&'static str],
    /// The options that take a value: the rest of their word, or else the next word.
    valued_letters: &'static str,
    valued_options: &'static [&'static str],
}

const INTERPRETERS: &[Interpreter] = &[
    Interpreter {
        names: &["python", "pypy"],
        inline_letters: "cm",
        inline_options: &[],
        valued_letters: "WX",
        valued_options: &["--check-hash-based-pycs"],
    },
    Interpreter {
        names: &["node", "nodejs", "bun", "deno"],
        inline_letters: "ep",
        inline_options: &["--eval", "--print", "eval"],
        valued_letters: "rC",
        valued_options: &[
            "--require",
            "--import",
            "--preload",
            "--loader",
            "--experimental-loader",
            "--conditions",
            "--env-file",
            "--config",
            "--import-map",
            "--title",
        ],
    },
    Interpreter {
        names: &["java"],
        inline_letters: "",
        inline_options: &["-m", "--module", "-cp", "-classpath", "--class-path"],
        valued_letters: "",
        valued_options: &["-p", "--module-path", "--add-modules", "--add-opens", "--add-exports"],
    },
    Interpreter {
        names: &["ruby", "perl"],
        inline_letters: "eE",
        inline_options: &[],
        valued_letters: "IMmr",
        valued_options: &[],
    },
    Interpreter {
        names: SHELLS,
        inline_letters: "cs",
        inline_options: &[],
        valued_letters: "oO",
        valued_options: &["--rcfile", "--init-file", "+o", "+O"],
    },
];

/// Where an interpreter gets its program.
#[derive(PartialEq)]
enum Source<'a> {
    Script(&'a Path),
    /// From this short option.
    Letter(char),
    Elsewhere,
}

/// Whether a process does no more than start another, as `sh -c` and `npx` do.
pub(crate) fn is_launcher(executable: &str, arguments: &[OsString]) -> bool {
    if runs_a_line(executable, arguments) {
        return true;
    }
    if matches!(executable, "node" | "nodejs") {
        // npm overwrites its command line with a title such as `npm exec countersign`.
        let title = arguments.first().and_then(|title| title.to_str()?.split(' ').next());
        let script = entry_script(executable, arguments).and_then(|script| script.file_name()?.to_str());
        return [title, script].into_iter().flatten().any(|name| NODE_LAUNCHERS.contains(&name));
    }
    LAUNCHERS.contains(&executable)
}

pub(crate) fn runs_a_line(executable: &str, arguments: &[OsString]) -> bool {
    SHELLS.contains(&executable) && source(executable, arguments) == Source::Letter('c')
}

/// The file that an interpreter was told to run.
pub(crate) fn entry_script<'a>(executable: &str, arguments: &'a [OsString]) -> Option<&'a Path> {
    let Source::Script(script) = source(executable, arguments) else { return None };
    Some(script)
}

fn source<'a>(executable: &str, arguments: &'a [OsString]) -> Source<'a> {
    // The executable of macOS's framework builds is `Python`; that of a free-threaded one, `python3.14t`.
    let executable = executable.to_ascii_lowercase();
    let name = if executable.starts_with("python3") { "python" } else { &executable };
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let Some(interpreter) = INTERPRETERS.iter().find(|interpreter| interpreter.names.contains(&name)) else {
        return Source::Elsewhere;
    };
    let mut words = arguments.iter().skip(1);
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let option = text.split('=').next().unwrap_or_default();
        if interpreter.valued_options.contains(&&*text) {
            words.next();
        } else if text == "-" || interpreter.inline_options.contains(&option) {
            break;
        } else if let Some(letters) = text.strip_prefix('-') {
            let mut letters = letters.chars().take_while(|letter| *letter != '-');
            let Interpreter { inline_letters, valued_letters, .. } = interpreter;
            match letters.find(|letter| inline_letters.contains(*letter) || valued_letters.contains(*letter))
            {
                Some(letter) if inline_letters.contains(letter) => return Source::Letter(letter),
                Some(letter) if text.find(letter) == Some(text.len() - 1) => drop(words.next()),
                _ => {}
            }
        } else if !(text == "run" && matches!(name, "bun" | "deno")) {
            return Source::Script(Path::new(word));
        }
    }
    Source::Elsewhere
}

/// macOS lays out a count, the executable's path, padding, the arguments, and then the environment.
#[cfg(any(test, target_os = "macos"))]
pub(crate) fn from_argument_area(area: &[u8]) -> Option<[Vec<OsString>; 2]> {
    let (count, strings) = area.split_first_chunk()?;
    let text = |word: &[u8]| std::os::unix::ffi::OsStringExt::from_vec(word.to_vec());
    let mut words = strings.split(|byte| *byte == 0).skip(1).skip_while(|word| word.is_empty());
    let arguments = words.by_ref().take(u32::from_ne_bytes(*count) as usize).map(text).collect();
    Some([arguments, words.take_while(|word| !word.is_empty()).map(text).collect()])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> (&str, Vec<OsString>) {
        (line.split(' ').next().unwrap(), line.split(' ').map(OsString::from).collect())
    }

    #[test]
    fn the_entry_script_is_never_inline_code_or_an_options_value() {
        for (line, script) in [
            ("python3.11 -u -X dev -Wignore::DeprecationWarning agent.py -c", Some("agent.py")),
            ("node --require hook.js --no-warnings cli.js", Some("cli.js")),
            ("Python agent.py", Some("agent.py")),
            ("python3.14t -uX dev agent.py", Some("agent.py")),
            ("bash -euo pipefail agent.sh", Some("agent.sh")),
            ("perl -Mfeature=say -I lib agent.pl", Some("agent.pl")),
            ("ruby -I../lib agent.rb", Some("agent.rb")),
            ("java -Xmx1g -jar agent.jar prompt", Some("agent.jar")),
            ("java -cp lib.jar Main", None),
            ("deno run --config deno.json -A main.ts", Some("main.ts")),
            ("python3 -uc print(1)", None),
            ("python3 -m agent prompt", None),
            ("node --eval=1 prompt", None),
            ("coder prompt", None),
        ] {
            let (executable, arguments) = words(line);
            assert_eq!(entry_script(executable, &arguments), script.map(Path::new), "{line}");
        }
    }

    #[test]
    fn an_argument_area_gives_its_arguments_apart_from_the_environment() {
        let area = [&3_u32.to_ne_bytes(), &b"/bin/node\0\0\0node\0\0cli.js\0TOKEN=secret\0"[..]].concat();
        assert_eq!(from_argument_area(&area).unwrap(), [vec!["node", "", "cli.js"], vec!["TOKEN=secret"]]);
        assert_eq!(from_argument_area(&area[..3]), None);
    }

    #[test]
    fn a_shell_that_runs_a_script_is_no_launcher() {
        for (line, expected) in [
            ("bash -lc countersign", true),
            ("bash --noprofile -euo pipefail -c countersign", true),
            ("bash -s", false),
            ("node /usr/bin/npx countersign", true),
            ("bash --norc agent.sh -c", false),
            ("node agent.js", false),
        ] {
            let (executable, arguments) = words(line);
            assert_eq!(is_launcher(executable, &arguments), expected, "{line}");
        }
        assert!(is_launcher("node", &["npm exec countersign mcp".into()]));
    }
}

//! Notices and the browser on the desktop, through the program that each system has for them.

use std::{process::Stdio, time::Duration};

use tokio::process::Command;

const NOTIFIER_TIMEOUT: Duration = Duration::from_secs(5);

/// The program that opens an address in front of this user, if they sit at this machine.
pub fn browser() -> Option<std::ffi::OsString> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let has_display = variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_some();
    let usual = if cfg!(target_os = "macos") { Some("open") } else { has_display.then_some("xdg-open") };
    variable("BROWSER").or(usual.filter(|_| variable("SSH_CONNECTION").is_none()).map(Into::into))
}

/// It does not wait, since a browser may run for as long as its window is open.
pub fn open(browser: &std::ffi::OsStr, url: &str) -> std::io::Result<()> {
    Command::new(browser)
        .arg(url)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map(drop)
}

/// Shows a notice that an approval is needed. `text` may be read as markup. A failure is only logged.
pub async fn notify(text: &str) {
    let (notifier, arguments): (_, &[&str]) = if cfg!(target_os = "macos") {
        let display = "display notification (item 1 of argv) with title \"Countersign\"";
        ("osascript", &["-e", "on run argv", "-e", display, "-e", "end run", "--"])
    } else {
        ("notify-send", &["--app-name=Countersign", "--", "Approval needed"])
    };
    let mut command = Command::new(notifier);
    command.args(arguments).arg(text).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let shown = tokio::time::timeout(NOTIFIER_TIMEOUT, command.kill_on_drop(true).status()).await;
    if !matches!(shown, Ok(Ok(status)) if status.success()) {
        tracing::info!("`{notifier}` showed no notification; COUNTERSIGN_NOTIFY=off stops these tries");
    }
}

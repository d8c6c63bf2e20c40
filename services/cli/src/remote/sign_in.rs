//! `login`, `logout`, `whoami`, and the sign-in of `enroll`.

use std::{fs, time::Duration};

use countersign_api::{
    AccountMapping, DeviceFlow, DeviceProgress, Enrollment, Me, SignedIn,
    client::{Method, StatusCode, refusal},
};
use countersign_clock::Clock;
use countersign_gateway::control;
use countersign_ipc::{client, home::Home};
use serde_json::json;

use super::{
    Client, cell,
    connection::{SavedSignIn, connect, connect_to, setting},
    words,
};
use crate::{
    exit::{Failure, Outcome},
    output::{self, Format, visible},
};

/// RFC 8628, section 3.5, asks for this much more time between polls after each `slow_down`.
const SLOWER_BY: Duration = Duration::from_secs(5);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Sign in through your organization's provider, in a browser here or else on another device
    #[command(after_help = "Example:\n  countersign login https://audit.example.com --tenant acme")]
    Login {
        /// The server's address [default: COUNTERSIGN_URL, or that of the last sign-in]
        url: Option<String>,
        /// [default: that of the last sign-in there, or of this workstation]
        #[arg(long)]
        tenant: Option<String>,
        /// Use a browser that reaches this machine, even if none can be started from here
        #[arg(long)]
        browser: bool,
        /// Confirm a code in a browser on any device
        #[arg(long, conflicts_with = "browser")]
        device: bool,
        #[command(flatten)]
        format: Format,
    },
    /// End your sign-in, on the server and here
    #[command(after_help = "Example:\n  countersign logout")]
    Logout,
    /// Show as whom the API commands call, and with which roles
    #[command(after_help = "Example:\n  countersign whoami")]
    Whoami(Format),
}

impl Command {
    pub async fn run(self) -> Outcome {
        match self {
            Command::Login { url, tenant, browser, device, format } => {
                login(url, tenant, (browser || device).then_some(browser), format).await
            }
            Command::Logout => logout().await,
            Command::Whoami(format) => {
                let me = connect()?.get::<Me>(&["me"]).await?;
                format.show(&me, || introduce(&me))
            }
        }
    }
}

async fn login(
    url: Option<String>,
    tenant: Option<String>,
    in_browser: Option<bool>,
    format: Format,
) -> Outcome {
    let home = Home::personal()?;
    let last = SavedSignIn::load().unwrap_or_default();
    let url = url.or_else(|| setting("COUNTERSIGN_URL")).or_else(|| Some(last.as_ref()?.url.clone()));
    let url =
        url.ok_or_else(|| Failure::usage("name the server: countersign login https://audit.example.com"))?;
    let url = with_scheme(&url);
    let tenant = tenant.or_else(|| Some(last.filter(|saved| saved.is_for(&url))?.tenant));
    let workstation = Home::locate()?;
    let enrolled_in = control::host(&workstation).await.ok().map(|host| host.tenant);
    let tenant = tenant.or(enrolled_in.clone());
    let tenant = tenant.ok_or_else(|| Failure::usage("name your organization's tenant with --tenant"))?;

    let SignedIn { token, note, .. } = sign_in(&url, &tenant, in_browser).await?;
    let client = connect_to(&url, token.clone())?;
    home.save_sign_in(&serde_json::to_vec(&SavedSignIn { url, tenant, token })?)?;

    let me = client.get::<Me>(&["me"]).await?;
    format.show(&me, || introduce(&me))?;
    let shadowed = setting("COUNTERSIGN_TOKEN")
        .map(|_| "Commands use COUNTERSIGN_TOKEN instead while it is set.".into());
    let claimed = match enrolled_in.is_some_and(|tenant| me.tenant == tenant) {
        true => Some(claim_account(&workstation, &client, &me).await),
        false => None,
    };
    let notes = [note, claimed, shadowed];
    notes.into_iter().flatten().for_each(|note| eprintln!("{}", visible(&note)));
    Ok(())
}

/// A token for one workstation, and who owns it. The sign-in is not kept, since agents will run here.
pub async fn enrollment_token(url: &str, tenant: &str) -> Outcome<(String, String)> {
    let url = with_scheme(url);
    let signed_in = sign_in(&url, tenant, None).await?;
    signed_in.note.iter().for_each(|note| eprintln!("{}", visible(note)));
    let client = connect_to(&url, signed_in.token)?;
    let made = client.post::<Enrollment>(&["me", "enrollments"], json!({})).await;
    // If this fails, a token that nobody holds lasts until it expires.
    client.request(Method::POST, &["me", "sign-out"]).send().await.ok();
    Ok(made.map(|made| (cell(&made.token), cell(&made.owner)))?)
}

fn with_scheme(url: &str) -> String {
    if url.contains("://") { url.trim().into() } else { format!("https://{}", url.trim()) }
}

/// Unless the person has chosen, it uses the browser if there is one.
async fn sign_in(url: &str, tenant: &str, in_browser: Option<bool>) -> Outcome<SignedIn> {
    let (anonymous, browser) = (connect_to(url, String::new())?, countersign_platform::desktop::browser());
    if in_browser.unwrap_or(browser.is_some()) {
        return super::browser::sign_in(&anonymous, tenant, browser.as_deref()).await;
    }
    let begun = anonymous.post::<DeviceFlow>(&["sign-ins"], json!({ "tenant": tenant })).await?;
    eprintln!("Open {}\nand confirm the code {}. Waiting…", visible(&begun.url), visible(&begun.user_code));
    wait(&anonymous, &begun).await
}

/// Ends when the person has answered, or the server says that the code has expired.
async fn wait(client: &Client, begun: &DeviceFlow) -> Outcome<SignedIn> {
    let mut interval = Duration::from_secs(begun.interval);
    loop {
        Clock::system().sleep(interval).await;
        let poll = client.request(Method::POST, &["sign-ins", "finish"]).json(&json!({ "id": begun.id }));
        let response = poll.send().await.map_err(|error| error.without_url())?;
        let slow_down = match response.status() {
            StatusCode::OK | StatusCode::ACCEPTED => match response.json().await {
                Ok(DeviceProgress { signed_in: Some(signed_in), .. }) => return Ok(signed_in),
                Ok(DeviceProgress { slow_down, .. }) => slow_down,
                Err(error) => return Err(error.without_url().into()),
            },
            StatusCode::TOO_MANY_REQUESTS => true,
            _ => return Err(Failure::refused(refusal(response).await)),
        };
        if slow_down {
            interval = interval.saturating_add(SLOWER_BY);
        }
    }
}

/// Makes this local account the person's, and says what came of that.
async fn claim_account(home: &Home, client: &Client, me: &Me) -> String {
    let claim = async {
        let voucher = client::vouch(home, me.token_id).await?;
        Ok(client.post::<AccountMapping>(&["me", "accounts"], json!(voucher)).await?)
    };
    match claim.await {
        Ok(mapped) => format!("What agents do under the account {} here is yours.", mapped.id),
        Err(Failure::Refused(why) | Failure::Usage(why)) => {
            format!("This local account was not mapped to you: {why}.")
        }
    }
}

async fn logout() -> Outcome {
    let Some(saved) = SavedSignIn::load()? else { return output::line("You are not signed in.") };
    let ended = connect_to(&saved.url, saved.token)?.request(Method::POST, &["me", "sign-out"]).send().await;
    // Whoever leaves a machine wants the token off it, even if the server cannot be told.
    fs::remove_file(Home::personal()?.sign_in_file())?;
    match ended.map(|response| response.status()) {
        Ok(StatusCode::OK | StatusCode::UNAUTHORIZED) => output::line("Signed out."),
        _ => Err(Failure::refused(
            "the token is gone from this machine, but the server did not revoke it; a copy works until it \
             expires, or an administrator runs `countersign tokens revoke`",
        )),
    }
}

fn introduce(me: &Me) -> Outcome {
    let Me { person, tenant, expires_at, .. } = me;
    let roles = if me.roles.is_empty() { "no role".into() } else { words(&me.roles) };
    output::line(format!("Signed in to {tenant} as {person} ({roles}), until {expires_at}."))
}

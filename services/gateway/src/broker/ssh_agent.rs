//! The SSH agent. It signs nothing but a login, to the host key and the account that a credential is bound to.

use std::{iter, sync::Arc, time::Duration};

use countersign_identity::Peer;
use countersign_ipc::broker::Binding;
use countersign_platform::socket::{Listener, Stream};
use countersign_record::schema::{Action, Category, Channel, Effect, Outcome};
use futures::{SinkExt, StreamExt};
use percent_encoding::percent_decode_str;
use russh::keys::PublicKey;
use tokio_util::codec::LengthDelimitedCodec;

use super::{
    Broker, Holder,
    ssh_messages::{self, Bound, FAILURE, Request, SUCCESS, ToSign},
};
use crate::{
    call::{Brokered, Invocation},
    channel::outcome,
};

/// As in OpenSSH's own agent.
const MAX_MESSAGE_BYTES: usize = 256 << 10;
/// `ssh` keeps its connection only while it signs in.
const IDLE: Duration = Duration::from_secs(120);
const MAX_ANCESTORS: usize = 64;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(super) async fn serve(broker: Arc<Broker>, listener: Listener) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(converse(broker.clone(), stream))),
            Err(_) => broker.runner.clock.sleep(ACCEPT_RETRY).await,
        }
    }
}

async fn converse(broker: Arc<Broker>, stream: Stream) -> Option<()> {
    let peer = Peer::of(&stream).ok()?;
    let _share = broker.accounts.admit(peer.uid).ok()?;
    let holder = Arc::new(holder_of(&broker, peer).await?);
    let mut messages = LengthDelimitedCodec::builder().max_frame_length(MAX_MESSAGE_BYTES).new_framed(stream);
    // A forwarded connection is bound first to the host that it was forwarded to, so only the first binding counts.
    let mut bound: Option<Arc<Bound>> = None;
    loop {
        let message = tokio::time::timeout(IDLE, messages.next()).await.ok()??.ok()?;
        let answer = match Request::parse(&message) {
            Some(Request::Identities) => identities(&holder, bound.as_deref()).await,
            Some(Request::Bind(host)) if bound.is_none() => {
                bound = Some(Arc::new(host?));
                Some(vec![SUCCESS])
            }
            Some(Request::Sign(request)) => {
                let signing = sign(broker.clone(), holder.clone(), bound.clone(), request);
                broker.runner.recorder.tasks.spawn(signing).await.ok()?
            }
            Some(Request::Bind(_)) | None => None,
        };
        messages.send(bytes::Bytes::from(answer.unwrap_or(vec![FAILURE]))).await.ok()?;
    }
}

/// The nearest process above the peer that was admitted or has a session. Any process of the account could have
/// itself admitted, so the peer stands for itself if there is none.
async fn holder_of(broker: &Broker, peer: Peer) -> Option<Holder> {
    let (account, own) = (broker.accounts.for_recording(peer.uid).await.ok()?, peer.process().ok()?);
    let mut known = Vec::from_iter(broker.holders.lock().iter().map(|holder| holder.key()));
    let mut ancestors = iter::successors(Some(own.clone()), |process| process.parent()).take(MAX_ANCESTORS);
    let admitted = ancestors.clone().find(|process| known.contains(&process.key()));
    known = broker.sessions.of(&account).await.iter().map(|session| session.process.key()).collect();
    let found = admitted.or_else(|| ancestors.find(|process| known.contains(&process.key())));
    let process =
        found.filter(|process| broker.accounts.require_owner(peer.uid, process.pid()).is_ok()).unwrap_or(own);
    Some(Holder { account, process })
}

/// The protocol has no words for a failure, but `ssh` shows a key's comment beside one.
async fn identities(holder: &Holder, bound: Option<&Bound>) -> Option<Vec<u8>> {
    let advice = match holder.account.is_locked() {
        true => "the vault is locked; ask the user to run `countersign unlock`",
        false => "if it refuses, see `countersign approvals` and `countersign status`",
    };
    let outline = holder.account.outline().await;
    let offered = outline.bindings.iter().filter(|binding| bound.is_none_or(|bound| is_for(binding, bound)));
    let keys = offered.filter_map(|binding| {
        Some((key_of(binding)?, format!("{} in Countersign ({advice})", binding.name)))
    });
    ssh_messages::identities(&Vec::from_iter(keys))
}

async fn sign(
    broker: Arc<Broker>,
    holder: Arc<Holder>,
    bound: Option<Arc<Bound>>,
    request: ToSign,
) -> Option<Vec<u8>> {
    let account = bound.as_ref().and_then(|bound| request.account_of_login(bound));
    let is_meant = |binding: &Binding| {
        bound.as_ref().is_some_and(|bound| is_for(binding, bound)) && Some(account_of(binding)) == account
    };
    let outline = holder.account.outline().await;
    let with_key = outline.bindings.iter().filter(|binding| key_of(binding).as_ref() == Some(&request.key));
    let binding = with_key.max_by_key(|binding| is_meant(binding))?;
    let (cancelled, hung_up) = Default::default();
    let arguments = is_meant(binding)
        .then(Default::default)
        .ok_or("Only a login to the bound host and account is signed.");
    let tool = countersign_ipc::broker::ACTION.into();
    let invocation = Invocation { tool, arguments, traceparent: None, cancelled, hung_up };
    let action = Action {
        summary: "sign an SSH login".into(),
        // What the login is then used for is out of sight.
        effect: Effect::Write.into(),
        channel: Channel::Ssh.into(),
        operation: "ssh".into(),
        ssh_host_key: bound.as_ref().map(|bound| bound.fingerprint.clone()),
        remote_account: Some(account_of(binding)).filter(|own| Some(own) == account.as_ref()),
        ..Action::default()
    };
    let (session, brokered) =
        (broker.session(&holder).await.ok()?, Brokered { binding, issues_credentials: false });
    let (call, credential) = broker.start_call(&session, &invocation, brokered, action).await.ok()?;
    let answer = credential.private_key().and_then(|key| request.answer(&key));
    let category = if answer.is_some() { Category::Completed } else { Category::LocalFailure };
    call.finish(Outcome { transport_completed: answer.is_some(), ..outcome(category) }).await;
    answer
}

fn is_for(binding: &Binding, bound: &Bound) -> bool {
    !bound.is_forwarding && binding.ssh.as_ref().is_some_and(|ssh| ssh.host_key == bound.fingerprint)
}

fn key_of(binding: &Binding) -> Option<Vec<u8>> {
    PublicKey::from_openssh(&binding.ssh.as_ref()?.public_key).ok()?.to_bytes().ok()
}

fn account_of(binding: &Binding) -> String {
    percent_decode_str(binding.url.username()).decode_utf8_lossy().into()
}

//! Answers a hook that asks whether its call may run.

use std::sync::Arc;

use countersign_contract::Values;
use countersign_identity::ProcessIdentity;
use countersign_ipc::{
    hook::{Call, Decided, Event, Message},
    restrictions::Judgement,
};
use countersign_platform::Error;
use countersign_record::{
    Id,
    schema::{Actor, Transport},
};

use super::{Hooks, intake::client_info, record};
use crate::{account::Account, call, session::Session};

impl Hooks {
    /// If this fails, the hook goes by the signed file.
    pub(crate) async fn judge(
        &self,
        account: &Arc<Account>,
        agent: impl FnOnce() -> Result<ProcessIdentity, Error>,
        message: &Message,
    ) -> Result<Judgement, Error> {
        let list = self
            .parts
            .runner
            .orders
            .blocks
            .current()
            .ok_or_else(|| Error::refused("the list of blocks and rules is lost"))?;
        let actor = match list.names_processes() {
            true => self.session(account, &agent()?, message).await?.actor(),
            false => Actor { local_account: account.name.clone(), ..Actor::default() },
        };
        Ok(list.judge_reported(&actor, &message.report.client, started(message)?))
    }

    /// The gateway judges the call again, so that no hook chooses who is asked.
    pub(crate) async fn ask(
        &self,
        account: &Arc<Account>,
        agent: ProcessIdentity,
        message: Message,
        values: Values,
    ) -> Result<Decided, Error> {
        let session = self.session(account, &agent, &message).await?;
        let judgement = self.judge(account, || Ok(agent.clone()), &message).await?;
        if judgement.demand.is_none() {
            return Err(Error::refused("no rule asks about this call any longer"));
        }
        let action = record::action(started(&message)?, Id::default(), None, &self.parts.runner.digest_key);
        let asked = call::ask_about_reported(&self.parts.runner, &session, action, judgement, values).await;
        let decided = asked.decided.clone();
        self.take_report(account, Some(agent), message, Some(asked)).await.map(|()| decided)
    }

    async fn session(
        &self,
        account: &Arc<Account>,
        agent: &ProcessIdentity,
        message: &Message,
    ) -> Result<Arc<Session>, Error> {
        self.parts
            .sessions
            .open(Transport::Hook, account, agent, Some(client_info(&message.report.client)))
            .await
    }
}

fn started(message: &Message) -> Result<&Call, Error> {
    let Event::Started(call) = &message.report.event else {
        return Err(Error::usage("only a call's start is judged"));
    };
    Ok(call)
}

//! What the faults that one request has met do to it.

use std::time::Duration;

use super::When;
use super::spec::{Effect, Fault};
use crate::api::Call;
use crate::connection::Hangup;
use crate::shape::{Selection, Shape};

#[derive(Default)]
pub(crate) struct Strike {
    delay_before: Duration,
    delay_after: Duration,
    /// The errors and disconnects, of which no two are for the same part.
    endings: Vec<(Effect, When, Selection)>,
}

impl Strike {
    pub(super) fn preempts(&self, fault: &Fault) -> bool {
        let mut taken = self.endings.iter().map(|(_, _, selection)| selection);
        !matches!(fault.effect, Effect::Delay) && taken.any(|it| it.overlaps(&fault.selection))
    }

    pub(super) fn add(&mut self, fault: &Fault, selection: Selection) {
        match fault.when {
            When::Before => self.delay_before += fault.delay,
            When::After => self.delay_after += fault.delay,
        }
        if !matches!(fault.effect, Effect::Delay) {
            self.endings.push((fault.effect, fault.when, selection));
        }
    }

    /// Serves `request` as far as the faults allow.
    pub(crate) async fn serve<'a, R: Shape, F: Future<Output = R::Response>>(
        self,
        call: Call<'a>,
        request: R,
        handler: impl Fn(Call<'a>, R) -> F,
    ) -> Result<R::Response, Hangup> {
        self.pause(&call, When::Before).await?;
        let (mut rest, mut refusals) = (Some(request), Vec::new());
        for (effect, when, selection) in &self.endings {
            let Effect::Error(code @ (..=-1 | 1..)) = *effect else { continue };
            let Some((failing, others)) = rest.take().map(|it| it.divide(selection)) else { break };
            refusals.push((failing.refusal(call.version, code), selection));
            if *when == When::After {
                handler(call.clone(), failing).await;
            }
            rest = others;
        }
        let mut response = match rest {
            Some(rest) => handler(call.clone(), rest).await,
            None => refusals.pop().expect("only a refusal takes a request's parts").0,
        };
        for (mut refusal, selection) in refusals.into_iter().rev() {
            R::merge(&mut refusal, response, selection);
            response = refusal;
        }
        self.pause(&call, When::After).await?;
        Ok(response)
    }

    /// A delay is cut short when its client leaves, so that none outlasts it or holds up a stop.
    async fn pause(&self, call: &Call<'_>, moment: When) -> Result<(), Hangup> {
        let delay = if moment == When::Before { self.delay_before } else { self.delay_after };
        if !delay.is_zero() {
            call.client.leaving.run_until_cancelled(tokio::time::sleep(delay)).await;
        }
        let mut endings = self.endings.iter();
        match endings
            .any(|(effect, when, _)| matches!(effect, Effect::Disconnect) && *when == moment)
        {
            true => Err(Hangup::Injected),
            false => Ok(()),
        }
    }
}

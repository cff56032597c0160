//! What the faults that one request has met do to it.

use std::time::Duration;

use super::When;
use super::shape::{Selection, Shape};
use super::spec::{Effect, Fault};
use crate::api::Call;
use crate::connection::Hangup;

#[derive(Default)]
pub(crate) struct Strike {
    delay_before: Duration,
    delay_after: Duration,
    ending: Option<(Effect, When, Selection)>,
}

impl Strike {
    /// Whether it has an error or a disconnect, of which a request gets only one.
    pub(super) fn ends(&self) -> bool {
        self.ending.is_some()
    }

    pub(super) fn add(&mut self, fault: &Fault, selection: Selection) {
        match fault.when {
            When::Before => self.delay_before += fault.delay,
            When::After => self.delay_after += fault.delay,
        }
        if !matches!(fault.effect, Effect::Delay) {
            self.ending = Some((fault.effect, fault.when, selection));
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
        let response = match &self.ending {
            Some((Effect::Error(code), when, selection)) if *code != 0 => {
                let (failing, rest) = request.divide(selection);
                let mut response = failing.refusal(call.version, *code);
                if *when == When::After {
                    handler(call.clone(), failing).await;
                }
                if let Some(rest) = rest {
                    R::merge(&mut response, handler(call.clone(), rest).await, selection);
                }
                response
            }
            _ => handler(call.clone(), request).await,
        };
        self.pause(&call, When::After).await?;
        Ok(response)
    }

    /// A delay ends with the connection, so that none outlasts its client or holds up a stop.
    async fn pause(&self, call: &Call<'_>, moment: When) -> Result<(), Hangup> {
        let delay = if moment == When::Before { self.delay_before } else { self.delay_after };
        if !delay.is_zero() {
            let paused = call.client.leaving.run_until_cancelled(tokio::time::sleep(delay)).await;
            paused.ok_or(Hangup::Injected)?;
        }
        match self.ending {
            Some((Effect::Disconnect, when, _)) if when == moment => Err(Hangup::Injected),
            _ => Ok(()),
        }
    }
}

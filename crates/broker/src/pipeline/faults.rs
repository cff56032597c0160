//! Checks an injected fault against the served APIs, and applies faults to the requests that they match.

use std::time::Duration;

use crate::api::{Api, Call, InjectedError, RequestError, SelectorKind};
use crate::handlers::{self, APIS, Visitor};
use crate::services::faults::{
    Effect, Fault, FaultError, FaultSpec, FaultStatus, Faults, Selector, When, choose,
};

impl Faults {
    /// Adds a fault. When the list is full, the oldest fault that is exhausted makes room.
    pub fn add(&self, spec: FaultSpec) -> Result<FaultStatus, FaultError> {
        let apis = || APIS.iter().map(|api| (format!("{:?}", api.key), api.key)).collect();
        let api = spec.api.as_deref().map(|name| choose("API", name, apis())).transpose()?;
        let fault = Fault::new(&spec, api)?;
        if let Some(api) = api
            && let Some(field) = handlers::visit(api, UnusableSelector(&spec)).flatten()
        {
            return Err(FaultError::NotChosenBy { api, field });
        }
        self.insert(spec, fault)
    }
}

/// Finds a selector that an API lacks. A fault that could never match would let a test pass for no reason.
struct UnusableSelector<'a>(&'a FaultSpec);

impl Visitor for UnusableSelector<'_> {
    type Output = Option<&'static str>;

    fn visit<R: Api>(self) -> Self::Output {
        let given = [
            ("group", SelectorKind::Group, self.0.group.is_some()),
            ("partition", SelectorKind::Partition, self.0.partition.is_some()),
            ("topic", SelectorKind::Topic, self.0.topic.is_some()),
        ];
        given
            .into_iter()
            .find(|(_, kind, is_given)| *is_given && !R::SELECTORS.contains(kind))
            .map(|it| it.0)
    }
}

/// The faults that one request has matched.
#[derive(Default)]
pub(super) struct MatchedFaults {
    delay_before: Duration,
    delay_after: Duration,
    /// These are the errors and disconnects, of which no two are for the same part.
    endings: Vec<(Effect, When, Selector)>,
}

impl MatchedFaults {
    /// A request gets every plain delay that matches it. Each of its parts also gets the oldest error
    /// or disconnect that matches that part.
    pub(super) fn find<R: Api>(call: &Call<'_>, request: &R) -> Option<Self> {
        let mut matched: Option<Self> = None;
        call.services.faults.hit(R::KEY, &call.client_id, |fault| {
            let is_eligible = match fault.effect {
                Effect::Error(code) => request.can_show(call.version, code),
                Effect::Delay | Effect::Disconnect => true,
                Effect::Versions(..) => false,
            };
            if !is_eligible || matched.as_ref().is_some_and(|it| it.preempts(fault)) {
                return false;
            }
            let selector = fault.selector.among(&call.topics());
            let matches = selector.is_everything() || request.is_selected_by(call, &selector);
            if matches {
                matched.get_or_insert_default().add(fault, selector);
            }
            matches
        });
        matched
    }

    fn preempts(&self, fault: &Fault) -> bool {
        let mut taken = self.endings.iter().map(|(_, _, selector)| selector);
        !matches!(fault.effect, Effect::Delay) && taken.any(|it| it.overlaps(&fault.selector))
    }

    fn add(&mut self, fault: &Fault, selector: Selector) {
        match fault.when {
            When::Before => self.delay_before += fault.delay,
            When::After => self.delay_after += fault.delay,
        }
        if !matches!(fault.effect, Effect::Delay) {
            self.endings.push((fault.effect, fault.when, selector));
        }
    }

    /// Serves `request` as far as the faults allow.
    pub(super) async fn serve<R: Api>(
        self,
        call: Call<'_>,
        request: R,
    ) -> Result<R::Response, RequestError> {
        self.pause(&call, When::Before).await?;
        let errors = Vec::from_iter(self.endings.iter().filter_map(|(effect, when, selector)| {
            let Effect::Error(code @ (..=-1 | 1..)) = *effect else { return None };
            Some(InjectedError { code, when: *when, selector })
        }));
        let response = match errors.is_empty() {
            true => R::handle(call.clone(), request).await,
            false => R::handle_with_errors(call.clone(), request, &errors).await,
        };
        self.pause(&call, When::After).await?;
        Ok(response)
    }

    /// A delay is cut short when its client leaves, so that none outlasts it or holds up a stop.
    async fn pause(&self, call: &Call<'_>, moment: When) -> Result<(), RequestError> {
        let delay = if moment == When::Before { self.delay_before } else { self.delay_after };
        if !delay.is_zero() {
            call.client.closing.run_until_cancelled(tokio::time::sleep(delay)).await;
        }
        let mut endings = self.endings.iter();
        match endings
            .any(|(effect, when, _)| matches!(effect, Effect::Disconnect) && *when == moment)
        {
            true => Err(RequestError::Injected),
            false => Ok(()),
        }
    }
}

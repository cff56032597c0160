//! What a member says about the records that it holds, and the checks that need no state.

use std::ops::Range;

use clattering_protocol::ErrorCode;

/// This is an acknowledgement as it is on the wire.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AcknowledgementBatch {
    pub first_offset: i64,
    pub last_offset: i64,
    /// This has one type for all the offsets, or else one for each.
    pub types: Vec<i8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AcknowledgeType {
    /// The offset has no record for the application, such as a transaction's marker.
    Gap,
    Accept,
    Release,
    Reject,
    Renew,
}

impl AcknowledgeType {
    fn numbered(number: i8) -> Option<Self> {
        let all = [Self::Gap, Self::Accept, Self::Release, Self::Reject, Self::Renew];
        all.get(usize::try_from(number).ok()?).copied()
    }
}

/// Checks one partition's batches. `may_renew` is the request's `IsRenewAck` (KIP-1222).
pub fn check_acknowledgements(
    batches: &[AcknowledgementBatch],
    may_renew: bool,
) -> Result<(), ErrorCode> {
    let is_allowed = |number: &i8| {
        AcknowledgeType::numbered(*number)
            .is_some_and(|it| may_renew || it != AcknowledgeType::Renew)
    };
    let mut previous = -1;
    for AcknowledgementBatch { first_offset, last_offset, types } in batches {
        let is_valid = (previous..=*last_offset).contains(first_offset)
            && (types.len() == 1 || last_offset.abs_diff(*first_offset) + 1 == types.len() as u64)
            && types.iter().all(is_allowed);
        if !is_valid {
            return Err(ErrorCode::InvalidRequest);
        }
        previous = *last_offset;
    }
    Ok(())
}

impl AcknowledgementBatch {
    pub(super) fn offsets(&self) -> Range<i64> {
        self.first_offset..self.last_offset.saturating_add(1)
    }

    /// Returns the neighbouring offsets of each type, leaving out those below `start`.
    pub(super) fn ranges_from(
        &self,
        start: i64,
    ) -> impl Iterator<Item = (Range<i64>, AcknowledgeType)> {
        let mut next = self.first_offset;
        self.types.chunk_by(i8::eq).filter_map(move |same| {
            let end = match self.types.len() {
                1 => self.offsets().end,
                _ => next.saturating_add(same.len() as i64),
            };
            let offsets = std::mem::replace(&mut next, end).max(start)..end;
            AcknowledgeType::numbered(same[0])
                .filter(|_| !offsets.is_empty())
                .map(|it| (offsets, it))
        })
    }
}

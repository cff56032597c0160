//! This module compares arrays and tuples.

use super::findings::Findings;
use super::scalars::{ITEM_COUNT, check_count};
use super::writer::Writer;
use super::{Checked, Checker};
use crate::json::graph::{Rules, Subschema};

impl<'a> Checker<'a> {
    pub(super) fn reads_array(
        &mut self,
        reader: Subschema<'a>,
        rules: &'a Rules,
        writer: &Writer<'a>,
    ) -> Checked {
        let mut findings = Findings::default();
        let mut count = writer.count(|it| it.item_count);
        let written_tuple = writer.rules().map(|(_, rules)| rules.tuple.len()).max().unwrap_or(0);
        // The position after both tuples stands for all further items.
        let rest = written_tuple.max(rules.tuple.len());
        for index in 0..=rest {
            let written =
                self.writer(writer.rules().map(|(owner, it)| owner.at(it.item(index))))?;
            if written.types.is_empty() || index as u64 >= count.max {
                count.max = count.max.min(index as u64);
                break;
            }
            let item = reader.at(rules.item(index));
            let mut faults = self.reads(item, &written)?;
            if faults.is_empty() {
                continue;
            }
            if index >= rules.tuple.len() && item.types().is_empty() {
                faults = beyond_closed_tuple(rules.tuple.len(), index < written_tuple);
            } else if index < rules.tuple.len()
                && index >= written_tuple
                && written.schemas().is_empty()
            {
                faults = Findings::one(
                    "ITEM_ADDED_TO_OPEN_CONTENT_MODEL",
                    "The reader restricts this item, but the writer's array is open, so a record \
                     may already hold any value here. An item can be added only to a tuple that \
                     is closed, with \"additionalItems\": false (\"items\": false in 2020-12)."
                        .to_owned(),
                );
            }
            let step = if index == rest { "[*]".to_owned() } else { format!("[{index}]") };
            findings.extend(faults.under(&step));
        }
        findings.extend(check_count(&ITEM_COUNT, rules.assertions.item_count, count));
        if rules.assertions.unique_items
            && count.max > 1
            && !writer.assertions().any(|it| it.unique_items)
        {
            findings.add(
                "UNIQUE_ITEMS_ADDED",
                "The reader has uniqueItems, but the writer allows repeated items. Remove it from \
                 the reader."
                    .to_owned(),
            );
        }
        if !self.reads_contains(reader, rules, writer)? {
            findings.add(
                "CONTAINS_NARROWED",
                "The reader's contains, minContains or maxContains asks for more than the writer \
                 promises. Use the writer's keywords in the reader, or none."
                    .to_owned(),
            );
        }
        Ok(findings)
    }

    fn reads_contains(
        &mut self,
        reader: Subschema<'a>,
        rules: &Rules,
        writer: &Writer<'a>,
    ) -> Checked<bool> {
        let Some(wanted) = rules.contains.map(|id| reader.at(id)) else { return Ok(true) };
        let count = rules.assertions.contains_count;
        let mut has_enough = count.min == 0;
        let mut has_few_enough = writer.count(|it| it.item_count).max <= count.max;
        for (owner, written) in writer.rules() {
            let Some(promised) = written.contains.map(|id| owner.at(id)) else { continue };
            let promised_count = written.assertions.contains_count;
            if !has_enough && promised_count.min >= count.min {
                let item = self.writer([promised])?;
                has_enough = self.reads(wanted, &item)?.is_empty();
            }
            if !has_few_enough && promised_count.max <= count.max {
                has_few_enough = self.are_same(wanted, promised)?;
            }
        }
        Ok(has_enough && has_few_enough)
    }
}

fn beyond_closed_tuple(length: usize, is_declared: bool) -> Findings {
    Findings::one(
        if is_declared {
            "ITEM_REMOVED_FROM_CLOSED_CONTENT_MODEL"
        } else {
            "ADDITIONAL_ITEMS_REMOVED"
        },
        format!(
            "The reader's tuple is closed at a length of {length}, but the writer allows more \
             items. Declare them in the reader, or leave its tuple open."
        ),
    )
}

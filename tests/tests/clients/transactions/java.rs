//! The processor of `tests/java/Processor.java`, in a JVM of its own.

use clattering_tests::{Broker, GroupMember, JavaMember, Process, Tool, wait_until};

use super::{ClientError, ID, INPUT, OUTPUT, Processor, RECORDS_PER_TRANSACTION};

pub struct Java(Process);

impl Java {
    fn take(&mut self, step: &str) -> Result<(), ClientError> {
        self.0.send_line(step);
        let what = format!("the Java processor to {step}");
        let answer = wait_until(&what, || self.0.take_stdout(), |lines| !lines.is_empty()).concat();
        if answer == "done" { Ok(()) } else { Err(ClientError::Java(answer)) }
    }
}

impl Processor for Java {
    fn start(broker: &Broker) -> Self {
        let command_line = format!("Processor {} {ID} {INPUT} {OUTPUT}", broker.address());
        let mut processor = Self(Tool::java(&command_line).spawn());
        processor.take("init").unwrap();
        processor
    }

    fn process(&mut self) {
        self.take(&format!("process {RECORDS_PER_TRANSACTION}")).unwrap();
    }

    fn commit(&mut self) -> Result<(), ClientError> {
        self.take("commit")
    }

    fn abort(&mut self) {
        self.take("abort").unwrap();
    }

    fn reader(broker: &Broker) -> impl GroupMember {
        let settings = [("isolation.level", "read_committed")];
        JavaMember::join(broker.address(), "reader", &settings, &[OUTPUT])
    }
}

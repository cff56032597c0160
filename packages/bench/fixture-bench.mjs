// Prints the milliseconds that each test with a broker takes.
import { test } from "node:test";
import { Broker } from "clattering";

for (let repetition = 0; repetition < 21; repetition++) {
  const start = performance.now();
  await test("writes a record", async (t) => {
    const broker = await Broker.start({ topics: { orders: 1 } });
    t.after(() => broker.close());
    await broker.produce("orders", ["tea"]);
  });
  console.log(`\nsample ${performance.now() - start}`);
}

// Calls the base URL that it is given in each way, and prints what came back.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, Output, streamText, tool } from "ai";
import { z } from "zod";

const access = { baseURL: process.argv[2], apiKey: "the-callers-own" };
const openai = createOpenAI(access);
const schema = z.object({ order: z.number().int() });
const ways = {
  text: [{}, (result) => result.text],
  tool: [{ tools: { refund: tool({ inputSchema: schema }) } }, async (result) => (await result.toolCalls)[0].input],
  json: [{ output: Output.object({ schema }) }, (result) => result.output],
};
const providerOptions = { anthropic: { structuredOutputMode: "outputFormat" } };
const results = [];
for (const model of [openai("old"), openai.chat("old"), createAnthropic(access)("old")]) {
  for (const call of [generateText, streamText]) {
    for (const [way, [options, read]] of Object.entries(ways)) {
      const prompt = `${way} ${model.provider} ${call.name} 7`;
      const result = await call({ model, prompt, maxRetries: 0, maxOutputTokens: 99, providerOptions, ...options });
      results.push([way, await read(result), (await result.response).headers["x-pitbird-served-by"]]);
    }
  }
}
console.log(JSON.stringify(results));

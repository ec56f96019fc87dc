// Swagger UI, with what its examples need in order to succeed: a file, a dataset, a job.

const HINT =
  "On this page, a form with no file chosen sends [example.csv](/docs/example.csv), and the id " +
  "`example` makes an example dataset or job and uses it. There is also [a page to see the fit](/).";

const exampleFile = async () => new File([await (await fetch("/docs/example.csv")).blob()], "example.csv");

async function makeExample(kind, authorization) {
  const headers = authorization ? { Authorization: authorization } : {};
  const body = new FormData();
  body.append("data", await exampleFile());
  if (kind === "jobs") {
    body.append("formula", "y ~ x");
    headers.Prefer = "respond-async";
  }
  const reply = await fetch(kind === "jobs" ? "/fit" : "/datasets", { method: "POST", headers, body });
  let made = await reply.json();
  while (made.state === "queued" || made.state === "running") {
    await new Promise((resolve) => setTimeout(resolve, 100));
    made = await (await fetch(`/jobs/${made.id}`, { headers })).json();
  }
  return made.id ?? "example";
}

async function completeExample(request) {
  const named = request.url.match(/\/(datasets|jobs)\/example(?=$|[/?])/);
  if (named) {
    const id = await makeExample(named[1], request.headers.Authorization);
    request.url = request.url.replace(named[0], `/${named[1]}/${id}`);
  }
  if (request.body instanceof FormData && !(request.body.get("data") instanceof Blob)) {
    request.body.set("data", await exampleFile());
  }
  return request;
}

fetch("/openapi.json")
  .then((reply) => reply.json())
  .then((spec) => {
    spec.info.description += `\n\n${HINT}`;
    SwaggerUIBundle({
      spec,
      dom_id: "#api",
      deepLinking: true,
      defaultModelsExpandDepth: 0,
      validatorUrl: null,
      displayRequestDuration: true,
      requestInterceptor: completeExample,
    });
  });

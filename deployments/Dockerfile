# evenhand serve in a container. From the top of a checkout:
#
#   docker build --file deployments/Dockerfile --build-arg EXTRAS=s3,postgresql --tag evenhand .
#   docker run --init --restart unless-stopped --stop-timeout 60 --env-file secrets.env \
#     --volume /srv/audits:/audits:ro --volume evenhand:/var/lib/evenhand \
#     --publish 127.0.0.1:9464:9464 evenhand
FROM python:3.11-slim AS build
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
COPY data_contracts data_contracts
COPY flows flows
COPY tasks tasks
RUN python -m venv /opt/evenhand \
    && /opt/evenhand/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim
COPY --from=build /opt/evenhand /opt/evenhand
RUN useradd --uid 10001 --create-home --home-dir /var/lib/evenhand evenhand
USER 10001
WORKDIR /var/lib/evenhand
ENV PATH=/opt/evenhand/bin:$PATH PREFECT_HOME=/var/lib/evenhand/prefect
# Holds the runs and Prefect's database.
VOLUME /var/lib/evenhand
ENTRYPOINT ["evenhand"]
# The metrics need no password. They listen on the container's own interfaces, so publish them with care.
CMD ["serve", "/audits", "--out", "runs", "--metrics-port", "9464", "--metrics-host", "0.0.0.0"]

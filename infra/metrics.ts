import { Metric, type MetricOptions } from 'aws-cdk-lib/aws-cloudwatch';
import { EVENT_SOURCE, type MetricName } from '../shared/aws/names.js';

/** One of the metrics that the functions write to their log. */
export function ownMetric(environment: string, metricName: MetricName, options: MetricOptions): Metric {
  return new Metric({
    namespace: EVENT_SOURCE,
    metricName,
    dimensionsMap: { service: EVENT_SOURCE, environment },
    ...options,
  });
}
